"""What the profiler and anomaly detection are made of. Their public names are in `autograd` and `profiler`."""
