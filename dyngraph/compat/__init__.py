"""What lets programs that were written for PyTorch run unedited: the command line, and `install`."""

from .importer import install

__all__ = ["install"]
