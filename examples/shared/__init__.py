"""What the examples need besides their models: arguments, data and files."""
