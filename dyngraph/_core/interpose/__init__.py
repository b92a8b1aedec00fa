"""Back ends that wrap another."""
