"""Values and memory shared with Python, NumPy, other libraries and other processes."""
