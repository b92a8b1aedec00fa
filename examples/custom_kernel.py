"""A custom operation whose forward and backward are CuPy kernels: the snake activation, x + sin(x)^2.

It needs a GPU and the extra `cuda12` or `cuda13`. CuPy sees the tensors' own memory, so nothing is copied.
"""

import cupy

import dyngraph as dg

SOURCE = """
extern "C" __global__ void forward(float* y, const float* x, long long n) {
    long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] + sinf(x[i]) * sinf(x[i]);
}

extern "C" __global__ void backward(float* dx, const float* dy, const float* x, long long n) {
    long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) dx[i] = dy[i] * (1 + sinf(2 * x[i]));
}
"""
FORWARD = cupy.RawKernel(SOURCE, "forward")
BACKWARD = cupy.RawKernel(SOURCE, "backward")
THREADS = 256


def run(kernel: cupy.RawKernel, *inputs: dg.Tensor) -> dg.Tensor:
    """Launch a kernel with a thread for each element, and return the new tensor that it fills."""
    if inputs[0].dtype is not dg.float32 or not inputs[0].is_cuda:
        raise TypeError(f"snake: expected float32 on a GPU, got {inputs[0].dtype} on {inputs[0].device}")
    result = dg.empty_like(inputs[0])
    with dg.cuda.device(result.device):
        arrays = [cupy.from_dlpack(tensor.detach().contiguous()) for tensor in (result, *inputs)]
        kernel((result.numel() // THREADS + 1,), (THREADS,), (*arrays, result.numel()))
    return result


class Snake(dg.autograd.Function):
    @staticmethod
    def forward(ctx, x: dg.Tensor) -> dg.Tensor:
        ctx.save_for_backward(x)
        return run(FORWARD, x)

    @staticmethod
    @dg.autograd.function.once_differentiable
    def backward(ctx, grad: dg.Tensor) -> dg.Tensor:
        return run(BACKWARD, grad, *ctx.saved_tensors)


def main() -> None:
    x = dg.linspace(-3, 3, 1000, device="cuda", requires_grad=True)
    custom, composed = Snake.apply(x), x + x.sin() ** 2
    (custom_slope,), (composed_slope,) = (dg.autograd.grad(y.sum(), x) for y in (custom, composed))
    print(f"largest difference in value    {(custom - composed).abs().max():.1e}")
    print(f"largest difference in gradient {(custom_slope - composed_slope).abs().max():.1e}")


if __name__ == "__main__":
    main()
