"""Stand-ins for the CUDA driver and for HIP that a C program can link, also under AddressSanitizer.

The program's side is plain C, compiled against the vendor's own header. It copies what each call
reads and writes, so the sanitizer checks those buffers, and sends the call to the test's process.

channel.h     the program's end of the connection
cuda.c hip.c  the vendors' functions
server        the test's end, which runs the program and answers it
hip           HIP's checks, on the RDNA simulator; CUDA's are those of `tests.stand_in.driver`
"""
