"""Found in place of the real package by a child of `python -m dyngraph run`."""

from dyngraph.compat.importer import take_over

take_over(__name__)
