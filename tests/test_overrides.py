"""Subclasses and modes. Most tests run one program on both libraries and compare what it reports."""

import copy
import io
import operator
import pickle
import subprocess
import sys
import threading

import pytest

import dyngraph as dg
from dyngraph import overrides


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch", reason="PyTorch is the oracle for this test")


def as_in_pytorch(program):
    def test(torch):
        assert program(dg) == program(torch)

    return test


def logged(lib, log):
    class Logged(lib.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            log.append(func)
            return super().__torch_function__(func, types, args, kwargs)

    return Logged


def described(value):
    if isinstance(value, tuple | list):
        return [described(each) for each in value]
    return (type(value).__name__, value.tolist()) if hasattr(value, "requires_grad") else value


def run_alone(program):
    done = subprocess.run([sys.executable, *program], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


class Tagged(dg.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return super().__torch_function__(func, types, args, kwargs)


# An expression of a subclass's `x` and `i` and a plain `p`, and the one function that its handler sees.
CALLS = {
    "x + 1": "T.add", "1 + x": "T.add", "p + x": "T.add", "x - p": "T.sub", "p - x": "T.sub", "1 - x": "T.__rsub__",
    "2 * x": "T.mul", "x / 2": "T.div", "2 / x": "T.__rtruediv__", "p @ x": "T.matmul", "-x": "T.neg",
    "+x": "T.positive", "abs(x)": "T.abs", "x ** 2": "T.__pow__", "2 ** x": "T.__rpow__", "x // 2": "T.__floordiv__",
    "x % 2": "T.remainder", "x == 1": "T.__eq__", "x != 1": "T.ne", "x < 2": "T.lt", "~i": "T.__invert__",
    "i & i": "T.__and__", "1 & i": "T.bitwise_and", "i << 1": "T.__lshift__", "o.iadd(x, 1)": "T.add_",
    "o.isub(p, x)": "T.sub_", "o.imul(x, 2)": "T.mul_", "o.itruediv(x, 2)": "T.div_", "o.ipow(x, 2)": "T.__ipow__",
    "x[0]": "T.__getitem__", "p[i]": "T.__getitem__", "p[:, i]": "T.__getitem__", "o.setitem(p, 0, x[0].data)": None,
    "o.setitem(x, 0, 1)": "T.__setitem__", "len(x)": "T.__len__", "x.shape": "T.shape.__get__", "x.T": "T.T.__get__",
    "x.data": "T.data.__get__", "x.grad": "T.grad.__get__", "x.size(0)": "T.size", "x.stride()": "T.stride",
    "x.numel()": "T.numel", "x.dim()": "T.dim", "x.is_contiguous()": "T.is_contiguous", "x.detach()": "T.detach",
    "x.requires_grad_()": "T.requires_grad_", "setattr(x, 'requires_grad', True)": "T.requires_grad.__set__",
    "x.max(0)": "T.max", "x.split(1)": "T.split", "x.tolist()": "T.tolist", "x.new_zeros(1)": "T.new_zeros",
    "p.type_as(x)": "T.type_as", "lib.cat([p, x])": "lib.cat", "lib.add(p, other=x)": "lib.add",
    "lib.mul(p, p, out=x)": "lib.mul", "lib.outer(p[0], i)": "lib.outer", "lib.zeros_like(x)": "lib.zeros_like",
    "F.linear(p, x)": "F.linear", "F.mse_loss(p, x)": "F.mse_loss", "lib.nn.ReLU()(x)": "F.relu",
    "lib.linalg.matrix_power(x, 2)": "lib.linalg.matrix_power", "list(x)": None, "x.as_subclass(T)": None,
    "x == None": None, "x != 'a'": None, "x.to(lib.float32) is x": "T.to",
}  # fmt: skip


@pytest.mark.parametrize("call", CALLS)
def test_a_handler_sees_pytorchs_function_and_none_of_its_parts(torch, call):
    results = []
    for lib in dg, torch:
        log, p = [], lib.tensor([[1.0, 2.0], [3.0, 4.0]])
        kind = logged(lib, log)
        names = {"lib": lib, "T": lib.Tensor, "F": lib.nn.functional, "o": operator, "p": p}
        names |= {"x": (p + 1).as_subclass(kind), "i": lib.tensor([1, 0]).as_subclass(kind)}
        result = eval(call, names)
        assert CALLS[call] is None or log == [eval(CALLS[call], names)]
        results.append(described(result))
    assert results[0] == results[1]


@as_in_pytorch
def test_subclasses_come_before_bases_and_otherwise_left_before_right(lib):
    asked = []

    def declining(name, base):
        def handler(cls, func, types, args=(), kwargs=None):
            asked.append((cls.__name__, [each.__name__ for each in types]))
            return NotImplemented

        return type(name, (base,), {"__torch_function__": classmethod(handler)})

    a, b = declining("A", lib.Tensor), declining("B", lib.Tensor)
    tensors = [lib.ones(1).as_subclass(kind) for kind in (b, a, b, declining("C", a))]
    with pytest.raises(TypeError, match="cat"):
        lib.cat(tensors)
    return asked


@as_in_pytorch
def test_the_default_gives_the_most_derived_class_and_refuses_strangers(lib):
    base, other = type("Base", (lib.Tensor,), {}), type("Other", (lib.Tensor,), {})
    x, y, z = (lib.ones(1).as_subclass(kind) for kind in (base, type("Derived", (base,), {}), other))
    for mix in operator.add, operator.pow, lib.maximum:
        with pytest.raises(TypeError):
            mix(x, z)
    return described([x + y, y * x, lib.stack([x, y]), x.sort(), x.sort().values, lib.nn.Parameter(lib.ones(1)) * x])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "function"),
    [("dg.sin(d)", "sin"), ("dg.cat([p, d])", "cat"), ("dg.addcmul(p, p, tensor2=d)", "addcmul"), ("p + d", "add"),
     ("p @ d", "matmul"), ("p ** d", "__pow__"), ("p < d", "lt"), ("dg.nn.Linear(2, 2)(d)", "linear"),
     ("dg.nn.ReLU()(d)", "relu")],
)  # fmt: skip
def test_a_class_that_is_no_tensor_is_found_on_its_first_use(call, function):
    run_alone(["-c", f"""if True:
        import dyngraph as dg
        class Duck:
            def __torch_function__(self, func, types, args=(), kwargs=None):
                return func.__name__, types
        p, d = dg.ones(2), Duck()
        assert ({call}) == ({call}) == ({function!r}, (Duck,))"""])  # fmt: skip


@pytest.mark.slow
def test_only_an_overriding_instance_or_an_open_mode_makes_operations_look():
    run_alone(["-c", """if True:
        import dyngraph as dg
        from dyngraph._core import UPWARD
        class Unused(dg.nn.Parameter):
            __torch_function__ = classmethod(lambda *arguments: "asked")
        class Opted(dg.Tensor):
            __torch_function__ = dg.overrides._disabled_torch_function_impl
        x = dg.ones(2)
        for each in dg.nn.Parameter(x), dg.nn.Buffer(x), x.as_subclass(Opted):
            assert type(each + 1) is type(each.detach()) is dg.Tensor
        with dg.overrides.BaseTorchFunctionMode():
            assert UPWARD.interceptions
        assert not UPWARD.interceptions
        changed = dg.nn.Parameter(x)
        changed.__class__ = Unused
        assert changed + 1 == "asked"
        """])  # fmt: skip


@pytest.mark.slow
def test_pytorchs_names_work_under_run(tmp_path):
    (tmp_path / "program.py").write_text("""if True:
        import torch
        from torch.overrides import resolve_name
        class Named(torch.Tensor):
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                with torch._C.DisableTorchFunctionSubclass():
                    return resolve_name(func), func(*args, **kwargs).tolist()
        class Opted(Named):
            __torch_function__ = torch._C._disabled_torch_function_impl
        assert torch.ones(1).as_subclass(Named).neg() == ("torch.neg", [-1])
        assert torch.ones(1).as_subclass(Opted).neg().tolist() == [-1]""")
    run_alone(["-m", "dyngraph", "run", tmp_path / "program.py"])


def noting(lib, log, name):
    class Noting(lib.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            log.append((name, func.__name__))
            return func(*args, **(kwargs or {}))

    return Noting()


@as_in_pytorch
def test_modes_nest_and_see_factories_before_subclasses_do(lib):
    log, seen = [], []
    x, blocks = lib.ones(2).as_subclass(logged(lib, seen)), getattr(lib, "_C", overrides)
    with noting(lib, log, "outer"):
        p = lib.zeros(2, requires_grad=True)
        with noting(lib, log, "inner"):
            lib.outer(p, x).sum().backward()
        with blocks.DisableTorchFunction():
            assert (p + x).ndim == 1
        with blocks.DisableTorchFunctionSubclass():
            assert type(p * x) is lib.Tensor
        assert p.shape == (2,)
        elsewhere = threading.Thread(target=lambda: lib.ones(1) + 1)
        elsewhere.start()
        elsewhere.join()
        with pytest.raises(RuntimeError):
            p.view(5)
        assert lib.overrides.has_torch_function((p,))
    assert not lib.overrides.has_torch_function((p,))
    return log, [each.__name__ for each in seen]


def test_a_mode_survives_an_interrupt_in_its_handler_and_may_end_out_of_turn():
    class Interrupted(overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            raise KeyboardInterrupt

    log = []
    first, second = noting(dg, log, "first"), noting(dg, log, "second")
    with pytest.raises(KeyboardInterrupt), Interrupted():
        dg.ones(1)
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        dg.zeros(1)
    dg.ones(1)
    assert log == [("second", "zeros")]


@as_in_pytorch
def test_gradients_hooks_and_functions(lib):
    seen, kind = [], type("Sub", (lib.Tensor,), {})

    class Square(lib.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, g):
            seen.append(type(ctx.saved_tensors[0]).__name__)
            return 2 * g * ctx.saved_tensors[0]

    x = lib.tensor([1.0, 2.0]).as_subclass(kind).requires_grad_()
    y = Square.apply(x * 3)
    y.register_hook(lambda g: seen.append(type(g).__name__))
    (first,) = lib.autograd.grad(y.sum(), x, create_graph=True)
    lib.autograd.backward(first.sum())
    return described([y, first, x.grad]), seen[:2]


@as_in_pytorch
def test_a_module_trains_with_parameters_of_a_subclass(lib):
    kind, layer = type("Sub", (lib.Tensor,), {}), lib.nn.Linear(2, 1, bias=False)
    layer.weight = lib.nn.Parameter(lib.ones(1, 2).as_subclass(kind))
    layer.shift = lib.nn.Buffer(lib.ones(1).as_subclass(kind))
    optimizer = lib.optim.SGD(layer.double().parameters(), 0.25, 0.5)
    for _ in range(2):
        optimizer.zero_grad()
        layer(lib.ones(3, 2).double()).sum().backward()
        optimizer.step()
    layer.load_state_dict(layer.state_dict())
    assert isinstance(layer.weight, lib.nn.Parameter) and not isinstance(layer.weight * 1, lib.nn.Parameter)
    batch = lib.utils.data.default_collate([layer.shift] * 2)
    return described([*layer.state_dict().values(), batch]), repr(layer.shift.int().long())


LAYERS = [
    "Linear(4, 4)", "Conv1d(4, 4, 1)", "BatchNorm1d(4)", "LayerNorm(4)", "GroupNorm(2, 4)", "Dropout()", "GELU()",
    "Softmax(1)", "Flatten()", "MaxPool1d(2)", "LSTM(4, 4)", "GRU(4, 4)", "RNN(4, 4)",
    "TransformerEncoderLayer(4, 2, 4)",
]  # fmt: skip


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_keeps_the_class_and_the_values(layer):
    layer, x = eval(f"dg.nn.{layer}").eval(), dg.rand(2, 4, 4)
    plain, tagged = (each[0] if isinstance(each, tuple) else each for each in map(layer, (x, x.as_subclass(Tagged))))
    assert type(tagged) is Tagged and tagged.tolist() == plain.tolist()


def through_a_pickle(value):
    return pickle.loads(pickle.dumps(value))


def through_a_file(value):
    stream = io.BytesIO()
    dg.save(value, stream)
    return dg.load(io.BytesIO(stream.getvalue()), weights_only=False)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, through_a_pickle, through_a_file])
def test_a_copy_keeps_the_class_its_attributes_and_its_role(duplicate):
    x = dg.nn.Parameter(dg.tensor([1.0, 2.0]).as_subclass(Tagged))
    x.unit = "m"
    other = duplicate(x)
    assert (described(other), other.unit, other.requires_grad) == (("Tagged", [1, 2]), "m", True)
    assert isinstance(other, dg.nn.Parameter) and repr(other) == "Parameter(Tagged([1., 2.], requires_grad=True))"


def test_a_new_result_is_no_view_and_a_new_leaf_keeps_its_gradient():
    x = dg.ones(2).as_subclass(Tagged)
    leaf = x.new_ones(2, requires_grad=True)
    result = leaf * 3
    assert result._base is None and result.grad_fn.next_functions[0][0].variable is leaf
    result.sum().backward()
    assert leaf.grad.tolist() == [3, 3] and type(dg.tensor(x)) is dg.Tensor


@pytest.mark.parametrize(
    ("name", "sizes"),
    [("BatchNorm1d", [4]), ("SyncBatchNorm", [4]), ("RNNCell", [4, 2]), ("GRUCell", [4, 2]), ("LSTMCell", [4, 2])],
)
def test_a_layer_with_a_kernel_of_its_own_keeps_the_class(name, sizes):
    layer, x = getattr(dg.nn, name)(*sizes), dg.randn(3, 4)
    found, expected = (dg.utils._pytree.tree_leaves(layer(each)) for each in (x.as_subclass(Tagged), x))
    assert described(found) == [("Tagged", each.tolist()) for each in expected]


def test_batch_norm_in_training_is_one_call_and_counts_only_usable_batches():
    log, layer = [], dg.nn.BatchNorm1d(1)
    for value in (1.0, dg.nan):
        layer(dg.tensor([[0.0], [value]]).as_subclass(logged(dg, log)))
    assert [each for each in log if each.__name__ != "__get__"] == [dg.nn.functional.batch_norm] * 2
    assert layer.num_batches_tracked.item() == 1


@as_in_pytorch
def test_a_handler_can_tell_a_property_s_name(lib):
    log = []
    x = lib.ones(1, 1).as_subclass(logged(lib, log))
    assert (x.T, x.mT, x.shape, x.is_cpu, x.nbytes)[-1] == 4
    return [each.__self__.__name__ for each in log]


def test_a_tensor_of_pytorch_s_is_data_and_is_not_asked(torch):
    x, theirs = dg.ones(2).as_subclass(Tagged), torch.ones(2)
    assert dg.from_dlpack(theirs).tolist() == x.tolist()
    with pytest.raises(TypeError, match="expected a tensor"):
        dg.cat([x, theirs])


def test_a_class_with_a_dispatch_hook_is_refused():
    with pytest.raises(NotImplementedError, match="__torch_dispatch__"):
        dg.ones(1).as_subclass(type("Low", (dg.Tensor,), {"__torch_dispatch__": classmethod(print)}))


@as_in_pytorch
def test_a_function_of_ones_own_and_the_questions(lib):
    log, module = [], lib.overrides
    x, p = lib.ones(1).as_subclass(logged(lib, log)), lib.ones(1)
    twice = module.wrap_torch_function(lambda a: (a,))(lambda a: a + a)
    results = described([twice(p), twice(x)])
    assert log[0] is twice and lib.sin in module.get_overridable_functions()[lib]
    assert lib.Tensor.grad.__get__ in module.get_default_nowrap_functions()
    assert lib.manual_seed in module.get_ignored_functions() and lib.sin not in module.get_ignored_functions()
    functions = lib.abs, lib.Tensor.view, lib.Tensor.T.__get__, lib.nn.functional.linear, lib.linalg.inv
    return (
        results,
        [module.resolve_name(each).partition(".")[2] for each in functions[:3]],
        [module.is_tensor_method_or_property(each) for each in functions[1:]],
        [(module.is_tensor_like(each), module.has_torch_function_unary(each)) for each in (x, p, 1)],
        module.has_torch_function_variadic(p, None, x),
    )
