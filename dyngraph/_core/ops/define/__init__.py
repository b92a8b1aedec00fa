"""How an operation is declared, and the checks that operations share."""

from .declaration import op as op
