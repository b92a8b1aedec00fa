"""A stand-in for cuDNN's front end, after its version 1.23. NumPy computes a graph when its turn in the stream comes.

What is legal but breaks dyngraph's promises, such as a plan that may not repeat its results, is refused too.
"""

import enum
import itertools
import math

import ml_dtypes
import numpy
from cupy import machine
from cupy.cuda.cublas import to_tf32

from . import activations, arithmetic
from .memory import device_and_stream, fetch, handles, put, require

__all__ = ["activations"]

data_type = enum.Enum("data_type", {"FLOAT": "float32", "DOUBLE": "float64", "HALF": "float16", "BFLOAT16": "bfloat16"})
heur_mode = enum.Enum("heur_mode", "A B FALLBACK")
numerical_note = enum.Enum(
    "numerical_note", "TENSOR_CORE DOWN_CONVERT_INPUTS REDUCED_PRECISION_REDUCTION FFT NONDETERMINISTIC WINOGRAD"
)
WORKSPACE = 512
STAGES = ("validate", "build_operation_graph", "create_execution_plans", "check_support", "build_plans")

_numbers = itertools.count(1 << 41)


class cudnnGraphNotSupportedError(Exception):
    pass


def backend_version():
    return 91000


def create_handle():
    handles[handle := next(_numbers)] = machine.current(), 0
    return handle


def set_stream(handle, stream):
    handles[handle] = handles[handle][0], stream


class tensor:
    def __init__(self, dim=None, stride=None, data_type=None):
        self.dim, self.stride, self.data_type, self.is_output = dim, stride, data_type, False

    def set_output(self, is_output):
        self.is_output = is_output
        return self

    def set_dim(self, dim):
        self.dim = dim
        return self

    def set_stride(self, stride):
        self.stride = stride
        return self

    def set_data_type(self, data_type):
        self.data_type = data_type
        return self

    @property
    def dtype(self):
        return numpy.dtype(ml_dtypes.bfloat16 if self.data_type is data_type.BFLOAT16 else self.data_type.value)


class pygraph:
    """Of one operation."""

    def __init__(self, *, io_data_type, intermediate_data_type, compute_data_type, handle):
        wide = data_type.DOUBLE if io_data_type is data_type.DOUBLE else data_type.FLOAT
        require(intermediate_data_type is compute_data_type is wide, "sums must be made in full precision")
        self._device, _ = device_and_stream(handle)
        self._type, self._stages, self._deselected, self._is_supported = io_data_type, [], set(), True

    def tensor(self, dim, stride, data_type):
        return tensor(dim, stride, data_type)

    def _operation(self, name, inputs, results, **options):
        self._name, self._inputs, self._options = name, inputs, options
        self._results = [tensor() for _ in range(results)]
        return self._results

    def _convolution(self, name, inputs, **window):
        require({len(each) for each in window.values()} == {len(inputs[0].dim) - 2}, "the window has another rank")
        require(len(inputs[0].dim) in (4, 5), "an image has two or three axes")
        require(min(window["pre_padding"] + window["post_padding"]) >= 0, "padding is negative")
        return self._operation(name, inputs, 1, **window)[0]

    def conv_fprop(self, image, weight, pre_padding, post_padding, stride, dilation):
        window = {"pre_padding": pre_padding, "post_padding": post_padding, "stride": stride, "dilation": dilation}
        return self._convolution("convolve", [image, weight], **window)

    def conv_wgrad(self, image, loss, pre_padding, post_padding, stride, dilation):
        window = {"pre_padding": pre_padding, "post_padding": post_padding, "stride": stride, "dilation": dilation}
        return self._convolution("correlate", [image, loss], **window)

    def _check_attention(self, q, v):
        require(machine.counts["loads of libcudart"], "the device is asked about through libcudart, which is not found")
        is_half = self._type in (data_type.HALF, data_type.BFLOAT16)
        self._is_supported = is_half and all(each.dim[3] % 8 == 0 and each.dim[3] <= 128 for each in (q, v))

    def sdpa(self, q, k, v, *, attn_scale, use_causal_mask, generate_stats):
        self._check_attention(q, v)
        results = self._operation("attend", [q, k, v], 1 + generate_stats, scale=attn_scale, causal=use_causal_mask)
        return [*results, None][:2]

    def sdpa_backward(self, q, k, v, o, dO, stats, *, attn_scale, use_causal_mask, use_deterministic_algorithm):
        require(use_deterministic_algorithm, "the query's gradient would be summed in any order")
        self._check_attention(q, v)
        return self._operation("attend_gradient", [q, k, v, o, dO, stats], 3, scale=attn_scale, causal=use_causal_mask)

    def _reach(self, stage):
        require(STAGES[len(self._stages)] == stage, f"{stage} comes out of turn")
        self._stages.append(stage)

    def validate(self):
        self._reach("validate")
        for each in (*self._inputs, *self._results):
            dense = [math.prod(each.dim[axis + 1 :]) for axis in range(len(each.dim))]
            require(each.stride == dense and min(each.dim) > 0, "only dense tensors with elements are emulated")
        require(all(each.is_output for each in self._results), "a result is virtual")

    def build_operation_graph(self):
        self._reach("build_operation_graph")

    def create_execution_plans(self, modes):
        self._reach("create_execution_plans")

    def deselect_numeric_notes(self, notes):
        require(len(self._stages) == 3, "there are no plans to choose among")
        self._deselected.update(notes)

    def deselect_workspace_greater_than(self, size):
        self._is_supported &= size >= WORKSPACE

    def check_support(self):
        self._reach("check_support")
        require(self._deselected >= set(numerical_note) - {numerical_note.TENSOR_CORE}, "an unwanted plan is left")
        if not self._is_supported:
            raise cudnnGraphNotSupportedError("no engine takes this graph")

    def build_plans(self):
        self._reach("build_plans")

    def get_workspace_size(self):
        return WORKSPACE

    def execute(self, tensor_to_device_buffer, workspace, handle=None):
        device, stream = device_and_stream(handle)
        require(len(self._stages) == len(STAGES) and device is self._device, "the graph has no plan for this device")
        require(set(tensor_to_device_buffer) == {*self._inputs, *self._results}, "the tensors are not the graph's")
        require(device.holds(workspace, WORKSPACE), "the workspace is too small")
        for each, address in tensor_to_device_buffer.items():
            require(type(address) is int and address % 16 == 0, "an address is misaligned")
            device.check_range(address, math.prod(each.dim) * each.dtype.itemsize)
        machine.counts["cudnn graphs"] += 1
        device.enqueue(self._run, dict(tensor_to_device_buffer), stream=stream)

    def _run(self, addresses):
        operands = [fetch(self._device, addresses[each], each.dim, each.dtype) for each in self._inputs]
        if self._type is data_type.FLOAT and numerical_note.TENSOR_CORE not in self._deselected:
            operands = [to_tf32(each.astype("float32")).astype("float64") for each in operands]
        with numpy.errstate(all="ignore"):
            found = getattr(arithmetic, self._name)(self._results[0].dim, *operands, **self._options)
            for each, values in zip(self._results, found, strict=False):
                require(list(values.shape) == each.dim, f"a result has the shape {values.shape}, not {each.dim}")
                put(self._device, addresses[each], values, each.dtype)
