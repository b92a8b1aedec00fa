"""What `gpu_check.py` runs in processes of their own, since a fault on a GPU lasts until its process ends."""

import importlib.metadata
import importlib.util
import itertools
import multiprocessing
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from copy import deepcopy

import dyngraph as dg
from dyngraph import Tensor, nn
from dyngraph._core.cuda import compiler, driver, sources
from dyngraph.nn import functional as F

TOLERANCES = {dg.float64: 1e-10, dg.float32: 1e-4, dg.float16: 1e-2, dg.bfloat16: 5e-2}


def expect_near(found: Tensor, expected: Tensor, tolerance: float, what: str) -> None:
    error = (found.cpu().cdouble() - expected.cdouble()).norm() / expected.cdouble().norm()
    if not error <= tolerance:
        raise AssertionError(f"{what}: the relative error is {error:.2g}, above {tolerance}")


def compare(function: Callable[..., Tensor], *inputs: Tensor, tolerance: float = 0) -> None:
    found = function(*(each.cuda() for each in inputs))
    expect_near(found, function(*inputs), tolerance, f"{inputs[0].dtype} of {tuple(inputs[0].shape)}")


def versions() -> None:
    print("Python", sys.version.split()[0], "on", len(os.sched_getaffinity(0)), "cores")
    for package in importlib.metadata.distributions():
        if re.match(r"cupy|cuda|nvidia|torch|numpy|pytest", package.name.lower()):
            print(package.name, package.version)
    print(dg.cuda.device_query(), "of", dg.cuda.device_count(), "devices; NVRTC", driver.compiler_version())


def _compile(module: tuple[str, str], architecture: str) -> None:
    compiler.cubin(*module, architecture)


def _compile_each(modules: Sequence[tuple[str, str]]) -> None:
    architecture = "sm_{}{}".format(*dg.cuda.get_device_capability())
    with multiprocessing.get_context("spawn").Pool(len(os.sched_getaffinity(0))) as pool:
        pool.starmap(_compile, zip(modules, itertools.repeat(architecture)), 1)
    print(len(modules), "modules for", architecture)


def compile_all() -> None:
    """What the next stages need most goes first, in case time runs out."""
    _compile_each(sorted(sources.every_module(), key=lambda module: ("." in module[0], module[1] != "float32")))


def compile_a_few() -> None:
    _compile_each([("copy", "float32"), ("reduce", "float32")])


def fill() -> None:
    assert dg.full((1003,), 2.5, device="cuda").tolist() == [2.5] * 1003


def copy() -> None:
    x = dg.randn(67, 132)
    for dtype in TOLERANCES:
        compare(lambda x, dtype=dtype: dg.cat([x.to(dtype), x.t().to(dtype).t(), x.to(dtype).flip(1)]), x)


def reduce() -> None:
    for dims in (0, 1, (0, 1)):
        compare(lambda x, dims=dims: x.sum(dims), dg.rand(300, 260), tolerance=1e-6)


def products() -> None:
    for dtype, tolerance in TOLERANCES.items():
        a, b = dg.randn(3, 24, 40).to(dtype), dg.randn(3, 16, 40).to(dtype)
        compare(lambda a, b: a @ b.mT, a, b, tolerance=tolerance)
        compare(F.linear, a, b[0], b[1, 0, :16], tolerance=tolerance)
    for dtype in (dg.complex64, dg.complex128):
        compare(dg.matmul, dg.randn(5, 7, dtype=dtype), dg.randn(7, 3, dtype=dtype), tolerance=1e-5)


def inverse() -> None:
    A = dg.eye(4).repeat(3, 1, 1) * 2
    compare(dg.linalg.inv, A, tolerance=1e-6)
    A[1, 2, 2] = 0
    try:
        dg.linalg.inv(A.cuda()).cpu()
    except dg.linalg.LinAlgError:
        return
    raise AssertionError("a singular matrix in a batch was not reported")


def dlpack() -> None:
    x = dg.arange(6.0, device="cuda").view(2, 3).t()
    array = importlib.import_module("cupy").from_dlpack(x)
    assert array.tolist() == x.tolist() and dg.from_dlpack(array).data_ptr() == x.data_ptr()


def pinned() -> None:
    source, target = dg.randn(1 << 18).pin_memory(), dg.zeros(1 << 18).pin_memory()
    target.copy_(source.to("cuda", non_blocking=True), non_blocking=True)
    dg.cuda.synchronize()
    assert target.equal(source)


def streams() -> None:
    side = dg.cuda.Stream()
    with dg.cuda.stream(side):
        x = dg.ones(64, 64, device="cuda")
        x = x @ x
    dg.cuda.current_stream().wait_stream(side)
    x.record_stream(dg.cuda.current_stream())
    assert x.sum().item() == 64**3


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.recur, self.out = nn.Embedding(11, 32), nn.LSTM(32, 32, batch_first=True), nn.Linear(32, 11)
        self.block = nn.TransformerEncoderLayer(32, 2, 64, 0, "gelu", batch_first=True)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.block(self.embed(tokens))
        x = F.scaled_dot_product_attention(x, x, x, is_causal=True)
        logits: Tensor = self.out(self.recur(x)[0]).flatten(0, 1)
        return logits


Task = tuple[nn.Module, Tensor, Tensor]


def _language_task() -> Task:
    return Transformer(), dg.randint(11, (2, 8)), dg.randint(11, (16,))


def _image_task() -> Task:
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.Tanh(), nn.MaxPool2d(2), nn.Conv2d(8, 8, 3, groups=8),
        nn.ReLU(), nn.Flatten(), nn.Linear(32, 11),
    )  # fmt: skip
    return model, dg.randn(4, 3, 8, 8), dg.randint(11, (4,))


def _step(task: Task, device: str, low: bool = False) -> Tensor:
    """How one step of training changes the parameters."""
    model = deepcopy(task[0]).to(device)
    before = nn.utils.parameters_to_vector(model.parameters()).detach()
    with dg.autocast(device, dg.bfloat16, low):
        loss = F.cross_entropy(model(task[1].to(device)), task[2].to(device))
    loss.backward()
    dg.optim.SGD(model.parameters(), lr=1).step()
    return nn.utils.parameters_to_vector(model.parameters()).detach() - before


def _check_step(task: Task) -> None:
    expected = _step(task, "cpu")
    expect_near(_step(task, "cuda"), expected, 1e-4, "a step in float32")
    expect_near(_step(task, "cuda", low=True), expected, 0.2, "a step under autocast")


def cnn() -> None:
    _check_step(_image_task())


def gpt() -> None:
    _check_step(_language_task())


def cudnn() -> None:
    """A plan that differs from our kernel warns, which is an error here."""
    if importlib.util.find_spec("cudnn") is None:
        print("cudnn: skipped, since it is not installed")
        sys.exit()
    from dyngraph._core.cuda.cudnn import runs

    dg.cuda.set_cudnn(True)
    cnn()
    gpt()
    for function in (F.relu, F.relu6, F.sigmoid, F.tanh):
        before, x = runs["activation"], (dg.randn(100) * 4).requires_grad_()
        compare(lambda x, f=function: dg.autograd.grad(f(x).square().sum(), x)[0], x, tolerance=1e-5)
        assert runs["activation"] == before + 2, function
    print("cudnn:", dict(runs))
    assert len(runs) == 5, "cuDNN took no plan of some kind"


def kernels() -> None:
    """Each tensor has a block of its exact size, so that a sanitizer sees an overrun."""
    os.environ["DYNGRAPH_CUDA_NO_CACHING"] = "1"
    for task in (_image_task(), _language_task()):
        _step(task, "cuda", low=True)
    x = dg.randn(3, 9001, device="cuda", requires_grad=True)
    (x.softmax(1) + F.layer_norm(x, (9001,))).sum(0).max().backward()
    dg.cuda.synchronize()


def repeat() -> None:
    for task in (_image_task(), _language_task()):
        first = _step(task, "cuda", low=True)
        for _ in range(19):
            assert _step(task, "cuda", low=True).equal(first), "a step gave other bits"


if __name__ == "__main__":
    dg.manual_seed(0)
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        globals()[sys.argv[1]]()
    print(f"{sys.argv[1]}: passed")
