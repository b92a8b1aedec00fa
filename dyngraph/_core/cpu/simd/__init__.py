"""The innermost loops, as one extension module for each instruction set."""
