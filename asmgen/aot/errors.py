"""The errors of exporting, loading and calling a module."""

from asmgen.errors import AsmgenError


class ExportError(AsmgenError):
    """A function cannot be exported, or a module cannot be saved."""


class LoadError(AsmgenError):
    """A folder is not a whole and sound export that this machine can run."""


class ArgumentError(AsmgenError, TypeError, ValueError):
    """A loaded function was given the wrong number, type or shape of arguments."""
