"""The generic tests, which every row of the operation table goes through."""

import contextlib
import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from ops.samples import (
    DTYPES,
    FLOATS,
    REFUSALS,
    assert_same,
    gradients,
    host,
    outcome,
    substituted,
    weights_for,
)
from ops.table import ELSEWHERE, ROWS

import dyngraph as dg

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# Casts, whose steps finite differences cannot follow.
ROUNDING = ("half", "bfloat16", "float")
# Their in-place forms change no element.
RESHAPING = ("squeeze", "unsqueeze", "t", "transpose", "swapaxes", "swapdims")
FLOATS_ONLY = ("F.conv", "F.max_pool", "F.avg_pool")


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch", reason="PyTorch is the oracle for this test")


def each_row(wanted=lambda row: True):
    return pytest.mark.parametrize("row", [pytest.param(row, id=row.name) for row in ROWS if wanted(row)])


def in_place_forms(row):
    if row.name.startswith("__"):
        forms = [getattr(dg.Tensor, f"__i{row.name[2:]}", None)]
        return [form for form in forms if form is not None]
    forms = row.forms(dg, "_")
    function = row.forms(dg)[0]
    if row.name.startswith("F.") and "inplace" in inspect.signature(function).parameters:
        forms.append(lambda *args, **kwargs: function(*args, **kwargs, inplace=True))
    return forms


def agrees_with_torch(torch, row, device, dtype=None, shapes=None):
    """False if PyTorch refuses these inputs; dyngraph may then refuse them too."""
    arrays, note = row.arrays(dtype, shapes), f"{dtype or row.dtype} {shapes or ''}"
    ours, theirs = row.tensors(dg, arrays, device, dtype), row.tensors(torch, arrays, "cpu", dtype)
    try:
        expected = row.call(torch, theirs)
    except REFUSALS:
        with contextlib.suppress(*REFUSALS):
            outcome(dg, row, ours)
        # A GPU refuses a bad index or divisor only at its next wait.
        with contextlib.suppress(*REFUSALS):
            dg.zeros((), device=device).item()
        return False
    try:
        results = row.call(dg, ours)
    except REFUSALS as error:
        error.add_note(note)
        raise
    assert_same(results, expected, note)
    found = gradients(dg, results, ours)
    try:
        expected = gradients(torch, expected, theirs)
    except RuntimeError as error:
        # PyTorch lacks some derivatives, and fails in others on unusual shapes.
        if shapes is None and "not implemented" not in str(error):
            raise
        return True
    if shapes is None or not any(result.isnan().any() for result in results if is_float_tensor(result)):
        # PyTorch keeps these two slopes in float32.
        tolerance = 1e-7 if row.name in ("F.hardsigmoid", "F.hardswish") and dtype != "float32" else None
        assert_same(found, expected, f"gradient, {note}", tolerance=tolerance)
    return True


def test_every_public_operation_has_a_row():
    def names(owner):
        return {name for name in dir(owner) if name[0] != "_" and not inspect.ismodule(getattr(owner, name))}

    public = {name for name in names(dg) if not isinstance(getattr(dg, name), dg.dtype)} | names(dg.Tensor)
    public |= {f"F.{name}" for name in names(dg.nn.functional)}
    public |= set(dir(dg.Tensor)) & {name for name in dir(np.ndarray) if name in dir(int) or "matmul" in name}
    public -= {*dir(object), "__bool__", "__float__", "__index__", "__int__"}
    covered = {row.name for row in ROWS} | {name for names in ELSEWHERE.values() for name in names.split()}
    assert {name for name in public if name not in covered and name.removesuffix("_") not in covered} == set()


@pytest.mark.parametrize("file", ELSEWHERE)
def test_a_name_without_a_row_is_used_by_the_file_that_is_listed_for_it(file):
    words = set(re.findall(r"\w+", (Path(__file__).parent.parent / file).read_text()))
    assert {name.removeprefix("F.") for name in ELSEWHERE[file].split()} - words == set()


@each_row()
def test_values_dtypes_and_gradients_are_pytorchs(torch, row, device):
    assert agrees_with_torch(torch, row, device)
    for dtype in row.only or DTYPES:
        if dtype not in FLOATS and row.name.startswith(FLOATS_ONLY):
            with pytest.raises(RuntimeError, match=f"floating-point.*{dtype}"):
                row.call(dg, row.tensors(dg, row.arrays(dtype), device, dtype))
        elif dtype not in ("float16", "bfloat16", row.dtype):
            agrees_with_torch(torch, row, device, dtype)


@each_row()
@pytest.mark.slow
def test_empty_0d_and_broadcast_inputs_give_what_pytorch_gives(torch, row, device):
    usual = [each.shape for each in row.inputs]
    variants = [[()] * len(usual)]
    for size in {size for shape in usual for size in shape}:
        variants.append([tuple(0 if each == size else each for each in shape) for shape in usual])
    for place, shape in enumerate(usual):
        for smaller in {(), shape[1:], (*shape[:-1], 1)} - {shape}:
            variants.append([*usual[:place], smaller, *usual[place + 1 :]])
    for shapes in variants:
        # With no input channels or no classes, PyTorch's answers do not follow from the definitions.
        if row.name.startswith(("F.conv", "F.cross_entropy")) and 0 in shapes[1][1:2]:
            continue
        # For an empty batch, PyTorch returns memory that it never wrote.
        if row.name in ("F.multi_margin_loss", "F.multilabel_margin_loss") and 0 in shapes[0][:1]:
            continue
        agrees_with_torch(torch, row, device, shapes=shapes)


@each_row(lambda row: row.dtype in FLOATS and "float16" in (row.only or FLOATS))
def test_half_types_give_the_float64_result_rounded(row, device):
    for dtype in ("float16", "bfloat16"):
        narrow = row.tensors(dg, row.arrays(), device, dtype)
        wide = row.tensors(dg, [host(tensor) for tensor in narrow], device)
        found, expected = outcome(dg, row, narrow), outcome(dg, row, wide)
        assert_same(found, expected, dtype, dtypes=False, tolerance=4e-3 if dtype == "float16" else 3e-2)
        if row.name not in ("double", *ROUNDING) and "dtype" not in row.kwargs:
            assert all(str(each.dtype).endswith(f".{dtype}") for each in found if is_float_tensor(each))


def is_float_tensor(value):
    return isinstance(value, dg.Tensor) and value.is_floating_point()


def check_by_finite_differences(function, tensors, step=1e-6):
    """Compare the gradient with central differences, along a random direction for each tensor in turn."""

    def total(arguments):
        floats = [result for result in function(arguments) if is_float_tensor(result)]
        return sum((result * seed).sum() for result, seed in zip(floats, seeds, strict=True))

    seeds = [weights_for(dg, each, seed) for seed, each in enumerate(filter(is_float_tensor, function(tensors)))]
    if not seeds:
        return
    places = [place for place, tensor in enumerate(tensors) if tensor.requires_grad]
    for place, gradient in zip(places, gradients(dg, [total(tensors)], tensors), strict=True):
        tensor = tensors[place]
        direction = dg.tensor(np.random.RandomState(place).standard_normal(tensor.shape), device=tensor.device)
        ends = []
        for distance in (step, -step):
            moved = (tensor.detach() + distance * direction).requires_grad_()
            ends.append(total([*tensors[:place], moved, *tensors[place + 1 :]]).item())
        slope = (ends[0] - ends[1]) / (2 * step) * weights_for(dg, dg.zeros(())).item()
        assert (gradient * direction).sum().item() == pytest.approx(slope, rel=1e-5, abs=1e-6), f"input {place}"


def is_differentiable(row):
    return row.dtype == "float64" and row.name not in ROUNDING and any(each.differentiable for each in row.inputs)


@each_row(is_differentiable)
def test_first_and_second_derivatives_match_finite_differences(row, device):
    def first_derivatives(tensors):
        # Squaring makes the incoming gradient depend on the inputs, so its own path is checked too.
        squares = [result * result for result in row.call(dg, tensors) if is_float_tensor(result)]
        return gradients(dg, squares, tensors, create_graph=True)

    tensors = row.tensors(dg, row.arrays(), device)
    check_by_finite_differences(lambda arguments: row.call(dg, arguments), tensors)
    check_by_finite_differences(first_derivatives, tensors)
    recorded = gradients(dg, row.call(dg, tensors), tensors, create_graph=True)
    assert_same(recorded, gradients(dg, row.call(dg, tensors), tensors), "create_graph")


def transposed(tensor):
    return tensor.T.contiguous().T


def stepped(tensor):
    return dg.stack([dg.zeros_like(tensor), tensor], -1)[..., 1]


def reversed_in_memory(tensor):
    backward = (slice(None, None, -1),) * tensor.ndim
    return tensor[backward].clone()[backward]


def expanded(tensor):
    return tensor[:1].expand(tensor.shape) if tensor.ndim > 1 else tensor


@each_row(lambda row: row.name not in ("view", "view_as"))
def test_strides_do_not_change_results_and_inputs_stay_unchanged(row, device):
    dtype = "float32" if row.dtype in FLOATS else row.dtype
    for layout in (transposed, stepped, reversed_in_memory, expanded):
        tensors = row.tensors(dg, row.arrays(), device, dtype)
        strided = [layout(tensor.detach()).requires_grad_(tensor.requires_grad) for tensor in tensors]
        dense = row.tensors(dg, [host(tensor) for tensor in strided], device, dtype)
        assert_same(outcome(dg, row, strided), outcome(dg, row, dense), layout.__name__)
        for tensor, twin in zip(strided, dense, strict=True):
            np.testing.assert_array_equal(host(tensor), host(twin))


@each_row(lambda row: len(row.forms(dg)) > 1)
def test_the_method_is_the_function(row, device):
    function, method = row.forms(dg)
    tensors = row.tensors(dg, row.arrays(), device)
    assert_same(outcome(dg, row, tensors, method), outcome(dg, row, tensors, function))


@each_row(in_place_forms)
def test_in_place_forms_give_the_same_values_and_gradients(row, device):
    tensors = row.tensors(dg, row.arrays(), device)
    expected = outcome(dg, row, tensors)
    expected[0] = expected[0].to(tensors[0].dtype)
    for form in in_place_forms(row):
        for layout in (dg.clone, stepped):
            target = layout(tensors[0])
            address, version = target.data_ptr(), target._version
            (result,) = row.call(dg, [target, *tensors[1:]], form)
            assert result is target and target.data_ptr() == address
            assert target._version > version or row.name in RESHAPING
            assert_same([target, *gradients(dg, [target], tensors)], expected, layout.__name__)


@each_row()
def test_none_in_place_of_a_tensor_is_a_type_error(row, device):
    required = []
    substituted(row.args, required.append)
    tensors = row.tensors(dg, row.arrays(), device)
    for place in range(len(required)):
        # None is a valid dimension or index.
        if place and (row.name in ("max", "min") or (row.name.endswith("item__") and required[place].dtype)):
            continue
        arguments = [*tensors[:place], None, *tensors[place + 1 :]]
        try:
            result = row.call(dg, arguments)
        except TypeError as error:
            assert "None" in str(error)
        except AttributeError:
            assert place == 0 and not hasattr(dg, row.name) and not row.name.startswith("F."), "only `self` may fail so"
        else:
            assert result == [NotImplemented] or (place == 0 and row.name == "__pos__")
