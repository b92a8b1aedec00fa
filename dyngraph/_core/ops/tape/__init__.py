"""What goes on the tape: views and in-place changes, gradients written in Python, recomputation."""
