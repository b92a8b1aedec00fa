"""`python -m dyngraph`."""

import sys

from .compat.command import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
