"""Tools round a training loop."""
