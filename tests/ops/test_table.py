"""The generic tests, which every row of the operation table goes through."""

import contextlib
import inspect

import numpy as np
import pytest
from ops.calls import TESTS, public_names, uncalled_names
from ops.exceptions import ACCEPTED_COMPLEX, ACCEPTED_DTYPES, ACCEPTED_SHAPES, MISCOMPUTED_SHAPES
from ops.samples import (
    COMPLEXES,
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


@pytest.fixture
def torch(request):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    # A machine with a GPU may have an older release.
    if "row" in request.fixturenames and torch.__version__ < "2.13":
        row = request.getfixturevalue("row")
        if not row.oracle and not row.forms(torch):
            pytest.skip(f"PyTorch {torch.__version__} has no {row.name}")
    return torch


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


def assert_refused(row, tensors, device):
    with pytest.raises(REFUSALS):
        try:
            row.call(dg, tensors)
        finally:
            dg.zeros((), device=device).item()  # A GPU refuses a bad index or divisor only at its next wait.


def assert_agrees(torch, row, device, dtype=None, shapes=None):
    """dyngraph gives PyTorch's results and gradients, or refuses as it does, but for the cases of `exceptions.py`."""
    arrays, note = row.arrays(dtype, shapes), f"{dtype or row.dtype} {shapes or ''}"
    ours, theirs = row.tensors(dg, arrays, device, dtype), row.tensors(torch, arrays, "cpu", dtype)
    stand_in = MISCOMPUTED_SHAPES.get((row.name, shapes))
    try:
        expected = row.call(torch, theirs)
    except REFUSALS:
        expected, stand_in = None, ACCEPTED_SHAPES.get((row.name, shapes)) or ACCEPTED_DTYPES.get((row.name, dtype))
    if stand_in:
        expected = stand_in(torch, row, *theirs)
    if expected is None:
        with noted(f"{note} must be refused"):
            return assert_refused(row, ours, device)
    with noted(note):
        results = row.call(dg, ours)
    assert_same(results, expected, note)
    found = gradients(dg, results, ours)
    try:
        expected = gradients(torch, expected, theirs)
    except RuntimeError as error:
        # PyTorch lacks some derivatives, and fails in others on unusual shapes.
        if shapes is None and "not implemented" not in str(error):
            raise
        wide = row.tensors(dg, arrays, device)
        check_by_finite_differences(lambda arguments: row.call(dg, arguments), wide)
        return assert_same(found, gradients(dg, row.call(dg, wide), wide), f"gradient, {note}", dtypes=False)
    if shapes is None or not any(result.isnan().any() for result in results if is_float_tensor(result)):
        # PyTorch keeps these two slopes in float32.
        tolerance = 1e-7 if row.name in ("F.hardsigmoid", "F.hardswish") and dtype != "float32" else None
        assert_same(found, expected, f"gradient, {note}", tolerance=tolerance)


@contextlib.contextmanager
def noted(note):
    try:
        yield
    except BaseException as error:
        error.add_note(note)
        raise


@pytest.mark.slow
@pytest.mark.usefixtures("torch")
def test_every_public_name_has_a_row_or_is_called_by_a_test(tmp_path):
    in_table = {id(form) for row in ROWS for form in (*row.forms(dg), *in_place_forms(row))}
    in_table |= {id(dg.Tensor.where), id(dg.Tensor.polygamma)}  # `forms` reorders their arguments.
    left, report = uncalled_names(tmp_path, *(TESTS / file for file in ELSEWHERE))
    assert [name for name, value in public_names().items() if name in left and id(value) not in in_table] == [], report


@pytest.mark.slow
def test_only_a_call_in_a_passing_test_counts(tmp_path):
    (tmp_path / "test_sample.py").write_text("""if True:
        import numpy as np, dyngraph as dg
        def test_passes():
            "dg.sin(x)"  # dg.cos(x)
            x, mentioned, never = getattr(dg, "ones")(2), dg.tan, lambda: dg.exp(x)
            x.ndim
            assert np.eye(2).shape and x.abs().is_leaf and dg.pi
        def test_fails():
            assert dg.zeros(())""")
    left, report = uncalled_names(tmp_path, tmp_path / "test_sample.py")
    assert not left & {"dg.ones", "dg.pi", "Tensor.abs", "Tensor.is_leaf"}, report
    assert left >= {"dg.sin", "dg.cos", "dg.tan", "dg.exp", "dg.eye", "dg.zeros", "Tensor.abs_", "Tensor.ndim"}


@each_row()
def test_values_dtypes_and_gradients_are_pytorchs(torch, row, device):
    row.call(torch, row.tensors(torch, row.arrays(), "cpu"))  # A row that both engines refuse would test nothing.
    assert_agrees(torch, row, device)
    for dtype in row.only or DTYPES:
        if dtype not in FLOATS and row.name.startswith(FLOATS_ONLY):
            with pytest.raises(RuntimeError, match=f"floating-point.*{dtype}"):
                row.call(dg, row.tensors(dg, row.arrays(dtype), device, dtype))
        elif dtype not in ("float16", "bfloat16", row.dtype):
            assert_agrees(torch, row, device, dtype)


def takes_complex(torch, row):
    with contextlib.suppress(*REFUSALS):
        return bool(row.call(torch, row.tensors(torch, row.arrays("complex128"), "cpu", "complex128")))
    return False


def may_be_complex(row):
    return row.dtype in FLOATS and any(each.dtype is None for each in row.inputs) and not row.oracle


@each_row(may_be_complex)
def test_complex_inputs_give_what_pytorch_gives_or_are_refused(torch, row, device):
    def tensors(library, dtype):
        return row.tensors(library, row.arrays(dtype), device if library is dg else "cpu", dtype)

    def derivatives(library, inputs):
        squares = [each * each for each in row.call(library, inputs) if getattr(each, "requires_grad", False)]
        first = gradients(library, squares, inputs, create_graph=True)
        return first + gradients(library, first, inputs)

    if not takes_complex(torch, row):
        return None if row.name in ACCEPTED_COMPLEX else assert_refused(row, tensors(dg, "complex128"), device)
    try:
        row.call(dg, tensors(dg, "complex128"))
    except RuntimeError as error:
        # Most layers are for real numbers.
        assert (row.name.startswith("F.") or "softmax" in row.name) and "complex" in str(error)
        return None
    for dtype in COMPLEXES:
        assert_same(row.call(dg, tensors(dg, dtype)), row.call(torch, tensors(torch, dtype)), dtype)
    try:
        first, second = outcome(torch, row, tensors(torch, dtype)), derivatives(torch, tensors(torch, dtype))
    except RuntimeError as error:
        assert "complex" in str(error).lower() or "not implemented" in str(error)
        return None
    assert_same(outcome(dg, row, tensors(dg, dtype)), first, "gradient")
    assert_same(derivatives(dg, tensors(dg, dtype)), second, "second derivative", tolerance=1e-8)
    for layout in (transposed, stepped):
        strided = [layout(each.detach()).requires_grad_(each.requires_grad) for each in tensors(dg, dtype)]
        if row.name not in ("view", "view_as"):
            assert_same(outcome(dg, row, strided), first, layout.__name__)


def edge_shapes(row):
    usual = tuple(each.shape for each in row.inputs)
    yield ((),) * len(usual)
    for size in {size for shape in usual for size in shape}:
        yield tuple(tuple(0 if each == size else each for each in shape) for shape in usual)
    for place, shape in enumerate(usual):
        for smaller in {(), shape[1:], (*shape[:-1], 1)} - {shape}:
            yield (*usual[:place], smaller, *usual[place + 1 :])


@each_row()
@pytest.mark.slow
def test_empty_0d_and_broadcast_inputs_give_what_pytorch_gives(torch, row, device):
    for shapes in edge_shapes(row):
        assert_agrees(torch, row, device, shapes=shapes)


def test_every_exception_is_a_case_that_runs():
    cases = {(row.name, shapes) for row in ROWS for shapes in edge_shapes(row)}
    assert {*ACCEPTED_SHAPES, *MISCOMPUTED_SHAPES} - cases == set()
    assert {name for name, _ in ACCEPTED_DTYPES} - {row.name for row in ROWS} == set()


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
