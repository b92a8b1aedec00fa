"""The networks that more than one program uses."""
