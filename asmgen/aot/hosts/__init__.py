"""C hosts: an export as a header, a source file and a Makefile."""
