"""CuPy's switch for reading the status of cuSOLVER's calls."""

import contextlib

from cupy.linalg import errors


@contextlib.contextmanager
def errstate(*, divide=None, over=None, under=None, invalid=None, linalg=None):
    before, errors.mode = getattr(errors, "mode", "ignore"), linalg
    try:
        yield
    finally:
        errors.mode = before
