"""The only file that knows cuDNN. It makes plans, which run on dense arrays that are given by their addresses.

Convolution and attention are graphs of NVIDIA's front end. Activations go to `cudnnActivationForward` and `Backward`,
which take a lone operation, and take the saved result where the graphs want the input.
"""

import collections
import ctypes
import functools
import math
import sys
import threading
import warnings
import weakref
from collections.abc import Callable, Sequence
from ctypes import byref, c_double, c_float, c_int, c_void_p
from typing import Any, NamedTuple

from . import driver

INSTALL = "install dyngraph with the extra 'cudnn12' or 'cudnn13', to match the driver"
ALIGNMENT = 16  # of every address
WORKSPACE_BYTES = 1 << 30

# The front end's name, and the C library's number.
TYPES = {"float32": ("FLOAT", 0), "float64": ("DOUBLE", 1), "float16": ("HALF", 2), "bfloat16": ("BFLOAT16", 9)}
ACTIVATIONS = {"sigmoid": 0, "relu": 1, "tanh": 2, "hardtanh": 3}
PROPAGATE_NAN, NCHW, NOT_SUPPORTED = 1, 0, range(3000, 4000)
# A result must repeat, be summed in full precision, and depend only on the inputs that its definition names.
UNWANTED = ("NONDETERMINISTIC", "REDUCED_PRECISION_REDUCTION", "DOWN_CONVERT_INPUTS", "FFT", "WINOGRAD")

# Each returns a status.
PARAMETERS: dict[str, list[Any]] = {
    "CreateTensorDescriptor": [c_void_p],
    "SetTensor4dDescriptor": [c_void_p, *[c_int] * 6],
    "DestroyTensorDescriptor": [c_void_p],
    "CreateActivationDescriptor": [c_void_p],
    "SetActivationDescriptor": [c_void_p, c_int, c_int, c_double],
    "DestroyActivationDescriptor": [c_void_p],
    "ActivationForward": [c_void_p] * 8,
    "ActivationBackward": [c_void_p] * 12,
}

Shape = tuple[int, ...]

# How often each kind of plan has computed a result, its first check aside.
runs = collections.Counter[str]()
_handles: dict[tuple[int, int, int], int] = {}


class Unsupported(Exception):
    """cuDNN has no way, and our own kernel takes over."""


class Plan(NamedTuple):
    workspace: int  # in bytes
    # Takes the addresses of the results and then of the operands, and that of the workspace.
    run: Callable[[Sequence[int], int], object]


@functools.cache
def frontend() -> Any:
    # It would import PyTorch wherever that is installed, for conveniences that we do not use.
    is_blocked = sys.modules.setdefault("torch", None) is None  # type: ignore[arg-type]
    try:
        import cudnn

        # It opens the runtime by name, and counts on PyTorch to have loaded that.
        driver.load_runtime()
        version = cudnn.backend_version()
    except (ImportError, OSError, RuntimeError) as error:
        raise RuntimeError(f"set_cudnn: cuDNN is not installed, or does not load ({error}); {INSTALL}") from None
    finally:
        if is_blocked:
            del sys.modules["torch"]
    if version // 10_000 != 9:
        raise RuntimeError(f"set_cudnn: expected cuDNN 9, found the version {version}; {INSTALL}")
    return cudnn


def handle() -> int:
    """For this thread, and the current device and stream."""
    key = (threading.get_ident(), driver.get_device(), driver.stream_address())
    if key not in _handles:
        _handles[key] = driver.with_room(frontend().create_handle)
        frontend().set_stream(_handles[key], key[2])
    return _handles[key]


class Graph:
    def __init__(self, dtype: str) -> None:
        self._element = self._type(dtype)
        wide = self._type("float64" if dtype == "float64" else "float32")
        self.nodes = frontend().pygraph(
            io_data_type=self._element, intermediate_data_type=wide, compute_data_type=wide, handle=handle()
        )

    @staticmethod
    def _type(dtype: str) -> Any:
        return getattr(frontend().data_type, TYPES[dtype][0])

    def operand(self, shape: Shape, dtype: str | None = None) -> Any:
        element = self._type(dtype) if dtype else self._element
        return self.nodes.tensor(dim=list(shape), stride=_strides(shape), data_type=element)

    def result(self, tensor: Any, shape: Shape, dtype: str | None = None) -> Any:
        tensor.set_output(True).set_dim(list(shape)).set_stride(_strides(shape))
        tensor.set_data_type(self._type(dtype) if dtype else self._element)
        return tensor

    def plan(self, tensors: Sequence[Any], unwanted: Sequence[str] = UNWANTED) -> Plan:
        cudnn, nodes = frontend(), self.nodes
        try:
            nodes.validate()
            nodes.build_operation_graph()
            nodes.create_execution_plans([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
            nodes.deselect_numeric_notes([getattr(cudnn.numerical_note, name) for name in unwanted])
            nodes.deselect_workspace_greater_than(WORKSPACE_BYTES)
            nodes.check_support()
            nodes.build_plans()
        except cudnn.cudnnGraphNotSupportedError:
            raise Unsupported from None
        except RuntimeError as error:
            # What the library refuses, as against the front end, comes as a plain error with the status in its text.
            if "CUDNN_STATUS_NOT_SUPPORTED" not in str(error):
                warnings.warn(f"cuDNN cannot make a plan, so it is not used: {error}", RuntimeWarning, stacklevel=1)
            raise Unsupported from None

        def run(addresses: Sequence[int], workspace: int) -> None:
            nodes.execute(dict(zip(tensors, addresses, strict=True)), workspace, handle())

        return Plan(nodes.get_workspace_size(), run)


def _strides(shape: Shape) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _convolution(
    to_weight: bool, dtype: str, y: Shape, x: Shape, w: Shape, stride: Shape, before: Shape, dilation: Shape, tf32: bool
) -> Plan:
    """Images have three axes, and the weight is (groups, out, in, three axes). `y` settles the padding after."""
    w, after = (w[0] * w[1], *w[2:]), []
    for outputs, inputs, taps, step, front, gap in zip(y[2:], x[2:], w[2:], stride, before, dilation, strict=True):
        least = (outputs - 1) * step + (taps - 1) * gap + 1 - inputs - front
        if front < 0 or least + step <= 0:
            raise Unsupported
        after.append(front if least <= front < least + step else max(least, 0))
    # cuDNN has fewer ways for three axes.
    first = int(x[2] == w[2] == y[2] == 1 and before[0] == 0)
    y, x, w = (shape[:2] + shape[2 + first :] for shape in (y, x, w))
    window = {"pre_padding": before, "post_padding": after, "stride": stride, "dilation": dilation}
    window = {name: list(values[first:]) for name, values in window.items()}
    graph = Graph(dtype)
    image, other = graph.operand(x), graph.operand(y if to_weight else w)
    if to_weight:
        result = graph.result(graph.nodes.conv_wgrad(image=image, loss=other, **window), w)
    else:
        result = graph.result(graph.nodes.conv_fprop(image=image, weight=other, **window), y)
    # For float32, tensor cores mean TF32.
    return graph.plan(
        [result, image, other], (*UNWANTED, "TENSOR_CORE") if dtype == "float32" and not tf32 else UNWANTED
    )


def convolution(dtype: str, shapes: Sequence[Shape], *window: Any) -> Plan:
    """The output, from the image and the weight."""
    return _convolution(False, dtype, shapes[0], shapes[1], shapes[2], *window)


def weight_gradient(dtype: str, shapes: Sequence[Shape], *window: Any) -> Plan:
    """From the image and the output's gradient."""
    return _convolution(True, dtype, shapes[2], shapes[1], shapes[0], *window)


def _with_one_head(shapes: Sequence[Shape]) -> list[Shape]:
    return [(shape[0], 1, *shape[1:]) for shape in shapes]


def attention(dtype: str, shapes: Sequence[Shape], causal: bool, scale: float, with_stats: bool = False) -> Plan:
    """The output from the query, key and value, each (matrices, rows, columns). Any statistics come last."""
    graph, (out, *inputs) = Graph(dtype), _with_one_head(shapes)
    q, k, v = map(graph.operand, inputs)
    o, stats = graph.nodes.sdpa(q=q, k=k, v=v, attn_scale=scale, use_causal_mask=causal, generate_stats=with_stats)
    extra = [graph.result(stats, (*out[:3], 1), "float32")] if with_stats else []
    return graph.plan([graph.result(o, out), q, k, v, *extra])


def attention_gradient(dtype: str, shapes: Sequence[Shape], causal: bool, scale: float) -> Plan:
    """Three gradients, from the output's and the operands. The output and its statistics are computed again."""
    forward = attention(dtype, shapes[3:], causal, scale, with_stats=True)
    graph, (out, *inputs) = Graph(dtype), _with_one_head(shapes[3:])
    g, q, k, v, o = map(graph.operand, (out, *inputs, out))
    stats = graph.operand((*out[:3], 1), "float32")
    found = graph.nodes.sdpa_backward(
        q=q, k=k, v=v, o=o, dO=g, stats=stats, attn_scale=scale, use_causal_mask=causal,
        use_deterministic_algorithm=True
    )  # fmt: skip
    backward = graph.plan([*map(graph.result, found, inputs), g, q, k, v, o, stats])
    o_bytes, stats_bytes = (-(-size // 256) * 256 for size in (2 * math.prod(out), 4 * math.prod(out[:3])))

    def run(addresses: Sequence[int], workspace: int) -> None:
        o_at, stats_at, rest = workspace, workspace + o_bytes, workspace + o_bytes + stats_bytes
        forward.run([o_at, *addresses[4:], stats_at], rest)
        backward.run([*addresses, o_at, stats_at], rest)

    return Plan(o_bytes + stats_bytes + max(forward.workspace, backward.workspace), run)


@functools.cache
def _function(name: str) -> Any:
    """The front end has brought the library into the process."""
    return ctypes.CFUNCTYPE(c_int, *PARAMETERS[name])((f"cudnn{name}", ctypes.CDLL("libcudnn.so.9")))


def _call(name: str, *arguments: Any) -> None:
    if (status := _function(name)(*arguments)) in NOT_SUPPORTED:
        raise Unsupported
    if status:
        raise RuntimeError(f"cudnn{name} failed with the status {status}")


def activation(dtype: str, shapes: Sequence[Shape], name: str, ceiling: float) -> Plan:
    """The result from the input; or the input's gradient, from the result's and from what forward saved."""
    if (count := math.prod(shapes[0])) >= 1 << 31:
        raise Unsupported
    one, zero = map(c_double if dtype == "float64" else c_float, (1, 0))
    form, rule = c_void_p(), c_void_p()

    def run(addresses: Sequence[int], workspace: int) -> None:
        out, *inputs = addresses
        kind, read = ("Forward", inputs) if len(inputs) == 1 else ("Backward", [inputs[1], *inputs])
        operands = [each for address in read for each in (form, address)]
        _call(f"Activation{kind}", handle(), rule, byref(one), *operands, byref(zero), form, out)

    for kind, descriptor in (("Tensor", form), ("Activation", rule)):
        _call(f"Create{kind}Descriptor", byref(descriptor))
        weakref.finalize(run, _function(f"Destroy{kind}Descriptor"), descriptor).atexit = False
    _call("SetTensor4dDescriptor", form, NCHW, TYPES[dtype][1], 1, 1, 1, count)
    _call("SetActivationDescriptor", rule, ACTIVATIONS[name], PROPAGATE_NAN, ceiling)
    return Plan(0, run)
