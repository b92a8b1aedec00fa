"""The command line: `run` and `check` for programs that were written for PyTorch, and `info`."""
