"""The fused kernels of layers and optimizers."""
