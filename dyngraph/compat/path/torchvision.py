"""dyngraph, in the place of the real package: in a linked environment, or in a child of `python -m dyngraph run`."""

from dyngraph.compat.importer import take_over

take_over(__name__)
