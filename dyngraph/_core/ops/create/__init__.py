"""New tensors: factories, copies, casts and random fills."""
