"""The CUDA back end. Its kernels, and CuPy, are loaded only when a device is asked for."""
