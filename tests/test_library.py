"""Operators that a program defines."""

import pytest

import dyngraph as dg
from dyngraph import Tensor, library


@pytest.fixture
def scale():
    @library.custom_op("tests::scale", mutates_args=())
    def scale(x: Tensor, by: float = 2.0, *, shift: float = 0.0) -> Tensor:
        return dg.from_numpy(x.numpy() * by + shift)

    return scale


def test_an_operator_is_called_by_its_name(scale):
    for call in (scale, dg.ops.tests.scale, dg.ops.tests.scale.default):
        assert call(dg.ones(1), shift=1) == 3
    assert not hasattr(dg.ops.tests, "other") and dg.ops.tests.scale.overloads() == ["default"]
    with pytest.raises(RuntimeError, match=r"tests::scale.*missing"):
        scale()


def test_the_gradient_is_the_registered_one_or_an_error(scale):
    x = dg.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="register_autograd"):
        scale(x).sum().backward()

    def setup_context(ctx, inputs, keyword_only_inputs, output):
        assert keyword_only_inputs == {"shift": 0} and ctx.needs_input_grad == (True, False)
        ctx.by = inputs[1]

    library.register_autograd("tests::scale", lambda ctx, g: (scale(g, ctx.by), None), setup_context=setup_context)
    assert dg.autograd.gradgradcheck(lambda x: scale(x, by=3.0).square(), x.double())


def test_lists_of_tensors_are_differentiated():
    @library.custom_op("tests::products", mutates_args=())
    def products(xs: list[Tensor], sizes: list[int], w: Tensor) -> list[Tensor]:
        return [x * w for x in xs]

    def backward(ctx, gradients):
        assert ctx.needs_input_grad == ([True, True], False, True)
        w, *xs = ctx.saved_tensors
        return [g * w for g in gradients], None, sum(g * x for g, x in zip(gradients, xs, strict=True))

    products.register_autograd(
        backward, setup_context=lambda ctx, inputs, output: ctx.save_for_backward(inputs[2], *inputs[0])
    )
    inputs = [dg.randn(2, dtype=dg.float64, requires_grad=True) for _ in range(3)]
    assert dg.autograd.gradcheck(lambda a, b, w: tuple(products([a, b], [1, 2], w)), inputs)


def test_kernels_go_by_device_and_autocast(scale):
    scale.register_fake(lambda x, by=2.0, *, shift=0.0: x.new_empty(7))
    scale.register_autocast("cpu", dg.float16)
    assert scale(dg.empty(1, device="meta")).shape == (7,) and scale(dg.ones(1)).dtype is dg.float32
    with dg.autocast("cpu"):
        assert scale(dg.ones(1)).dtype is dg.float16
    on_gpu = library.custom_op("tests::on_gpu", lambda x: x, mutates_args=(), device_types="cuda")
    with pytest.raises(NotImplementedError, match="'cpu'"):
        on_gpu(dg.ones(1))
    on_gpu.register_kernel("cpu")(lambda x: -x)
    assert on_gpu(dg.ones(1)) == -1


def test_vmap_uses_the_registered_rule(scale):
    scale.register_vmap(lambda info, in_dims, x, by, shift: (scale(x, by, shift=shift), in_dims[0]))
    scale.register_autograd(lambda ctx, g: (2 * g, None))
    x = dg.arange(3.0)
    assert dg.vmap(lambda x: scale(x, shift=1))(x).tolist() == [1, 3, 5]
    assert dg.vmap(dg.func.grad(lambda x: scale(x).square()))(x).tolist() == [0, 8, 16]


def test_a_library_defines_overloads_by_schema():
    class Doubled(dg.autograd.Function):
        forward = staticmethod(lambda ctx, x, y: dg.ops.schemas.add(x, y))
        backward = staticmethod(lambda ctx, g: (2 * g, None))

    with library.Library("schemas", "DEF") as lib:
        lib.define("add.Tensor(Tensor(a!) x, Tensor y) -> (Tensor)")
        lib.define("add.Scalar(Tensor x, Scalar y=1, *, int[] dims=[0, 1]) -> Tensor")
        lib.impl("add.Tensor", lambda x, y: x + y, "CPU")
        lib.impl("add.Tensor", Doubled.apply, "Autograd")
        library.impl(lib, "add.Scalar", "CompositeImplicitAutograd")(lambda x, y, dims: x + y + len(dims))
        x = dg.ones((), requires_grad=True)
        total = dg.ops.schemas.add(x, dg.ones(())) + dg.ops.schemas.add(x, 3)
        assert total == 8 and dg.autograd.grad(total, x)[0] == 3
        with pytest.raises(RuntimeError, match="already"):
            library.define("schemas::add.Tensor", "(Tensor x) -> Tensor")
    assert not hasattr(dg.ops.schemas, "add")


def test_built_in_operators_are_named_and_called():
    aten = dg.ops.aten
    assert {aten.add.Tensor: 1}[aten.add.Tensor] and aten.add.Tensor.overloadpacket is aten.add
    assert aten.add.Tensor(dg.ones(1), dg.ones(1), alpha=2) == 3 == aten.linalg_vector_norm(dg.ones(9))
    assert not hasattr(aten, "nonsense") and not hasattr(aten.add, "nonsense") and "Scalar" in aten.add.overloads()
    with pytest.raises(NotImplementedError, match=r"aten._to_copy"):
        aten._to_copy.default(dg.ones(1))
    with pytest.raises(RuntimeError, match="does not exist"):
        library.Library("aten", "IMPL").impl("add.Tensor", dg.sub, "CPU")


@pytest.mark.parametrize("declared", [{"xs"}, "unknown", "schema"])
def test_a_graph_refuses_what_an_operator_wrote_through_numpy(declared):
    def bump(xs: list[Tensor]) -> None:
        xs[0].numpy()[:] += 1

    weight, x = dg.ones(2, requires_grad=True), dg.ones(2)
    loss = (weight * x).sum()
    with library.Library("tests", "FRAGMENT") as own:
        if declared == "schema":
            own.impl(own.define("marked(Tensor(a!)[] xs) -> ()"), bump, "CPU")
            dg.ops.tests.marked([x])
        else:
            library.custom_op("tests::bump", bump, mutates_args=declared)([x])
    with pytest.raises(RuntimeError, match=r"tests::\w+ has changed"):
        loss.backward()


def test_mutates_args_must_name_arguments():
    with pytest.raises(ValueError, match="mutates_args"):
        library.custom_op("tests::misnamed", lambda x: None, mutates_args=["y"])
    assert not hasattr(dg.ops.tests, "misnamed")


def test_only_pytorch_s_operators_and_overloads_exist():
    aten = dg.ops.aten
    assert not hasattr(aten, "nonsense") and not hasattr(aten.add, "nonsense") and not hasattr(aten.add.Tensor, "out")
    assert {"Tensor", "out"} < {*aten.add.overloads()} and "relu" in dir(aten) and dg.ops.prims.sin.default
    assert aten.__and__.Tensor(dg.tensor(6), dg.tensor(3)) == 2
