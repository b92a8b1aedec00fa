"""What is replayed, what is not and why, and what a compiled function or module is."""

import copy
import dataclasses
import enum
import gc
import inspect
import io
import math
import pickle
import sys
import threading
import warnings
import weakref

import numpy as np
import pytest
from compiler.test_compile import CALLS, batch, check, frozen, network, trainer

import dyngraph as dg
from dyngraph import distributions, nn, optim
from dyngraph._core import cpu_memory_stats
from dyngraph._core.cpu.memory import restart_cpu_peak
from dyngraph.nn import functional as F


@dg.compile
def doubled(x):
    """Twice x."""
    return 2 * x


def warmed(function, *args, **options):
    compiled = dg.compile(function, **options)
    for _ in range(5):
        compiled(*args)
    return compiled


def densities(model, x):
    h = model(x)
    q = distributions.Normal(h, F.softplus(h))
    choice = distributions.Categorical(logits=q.rsample())
    return distributions.kl_divergence(q, distributions.Normal(0.0, 1.0)).sum() - choice.log_prob(choice.sample()).sum()


@dataclasses.dataclass
class Output:
    logits: dg.Tensor
    loss: dg.Tensor


MODELS = {
    "attention with dropout": (lambda: nn.TransformerEncoderLayer(4, 2, 8), lambda model, x: model(x).square().sum()),
    "recurrence": (lambda: nn.LSTM(4, 3, 2, dropout=0.5), lambda model, x: model(x)[0].sum()),
    "convolution": (
        lambda: nn.Sequential(nn.Conv1d(6, 4, 2), nn.LeakyReLU(0.1, inplace=True), nn.MaxPool1d(2), nn.Upsample(3)),
        lambda model, x: model(x).sum(),
    ),
    "spectral and weight norm": (
        lambda: nn.Sequential(nn.utils.spectral_norm(nn.Linear(4, 4)), nn.utils.weight_norm(nn.Linear(4, 2))),
        lambda model, x: model(x).tanh().sum(),
    ),
    "distributions": (lambda: nn.Linear(4, 3), densities),
    "math and NumPy": (
        lambda: nn.Linear(4, 3),
        lambda model, x: Output(x, (model(x) / math.sqrt(x.size(-1)) * np.log(2) * np.prod(x.shape)).sum()).loss,
    ),
}


@pytest.mark.parametrize("whole", [True, False], ids=["step", "forward"])
@pytest.mark.parametrize("name", MODELS)
def test_ordinary_model_code_is_replayed(name, whole, device):
    build, loss_of = MODELS[name]

    def story(wrap):
        model = build().to(device)
        optimizer = optim.Adam(model.parameters())
        forward = (lambda function: function) if whole else wrap
        forward = forward(lambda x: loss_of(model, x))

        def step(x):
            optimizer.zero_grad()
            loss = forward(x)
            loss.backward()
            optimizer.step()
            return loss

        step = wrap(step) if whole else step
        for _ in range(7):
            yield step(dg.randn(2, 6, 4, device=device)), model.state_dict()

    check(story, replays=2)


def test_the_scaler_and_a_scheduler_inside_the_step_stay_live(device):
    def story(wrap):
        model = network(device)
        optimizer = optim.AdamW(model.parameters())
        schedule = optim.lr_scheduler.CosineAnnealingLR(optimizer, CALLS)
        scaler = dg.amp.GradScaler(device)

        @wrap
        def step(x, y):
            loss = F.cross_entropy(model(x), y)
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
            schedule.step()
            optimizer.zero_grad()
            return loss.detach(), norm

        for call in range(CALLS):
            x, y = batch(device=device)
            model.train(call != 6)
            loss, _ = step(x * (1e38 if call == 6 else 1), y)
            yield loss.nan_to_num(), scaler.get_scale(), list(model.parameters()), schedule.get_last_lr()

    check(story, replays=4)


def test_an_error_after_an_optimizers_step_undoes_that_step_before_the_eager_call():
    def story(wrap):
        model = network()
        optimizer = optim.Adam(model.parameters())
        once = trainer(model, optimizer)
        twice = wrap(lambda x, y, z: (once(x, y), once(x, z)))
        for call in range(CALLS):
            x, y = batch()
            try:
                yield twice(x, y, y + 7 * (call == 6))
            except IndexError as error:
                yield str(error)
            yield model.state_dict(), optimizer.state_dict(), [(p.grad, p._version) for p in model.parameters()]

    check(story, replays=6)


def test_an_optimizer_of_the_programs_own_is_called_in_each_replay():
    class Signs(optim.Optimizer):
        steps = 0

        def step(self):
            self.steps += 1
            for p in self.param_groups[0]["params"]:
                p.data = p.data - p.grad.sign() / self.steps

    def story(wrap):
        model = network()
        step = wrap(trainer(model, Signs(model.parameters(), {})))
        return [(step(*batch()), model.state_dict()) for _ in range(CALLS)]

    check(story, replays=CALLS - 4)


def test_numbers_that_are_only_returned_are_read_in_each_replay(device):
    def numbers(x):
        return x.sum().item(), {"any": [(x > 1).any().item(), 3], "top": x.argmax().item()}, x.half().max().item()

    @dg.no_grad()
    def in_blocks(x):
        with dg.enable_grad(), dg.autocast("cpu"):
            return x.sum().item(), x.min().item()

    def compared(x):
        return x.sum().item() > 0

    def story(wrap, function):
        function = wrap(function)
        return [repr(function(dg.randn(4, device=device))) for _ in range(CALLS)]

    check(lambda wrap: story(wrap, numbers), replays=CALLS - 3)
    check(lambda wrap: story(wrap, in_blocks), replays=CALLS - 3)
    check(lambda wrap: story(wrap, compared))


def test_both_sides_of_a_branch_on_a_value_get_programs():
    def story(wrap):
        total = dg.zeros(2)
        function = wrap(lambda x: total.add_(dg.rand(2)) * 2 if x.sum() > 0 else -x)
        return [function(dg.full((2,), 1.0 - 2 * (call // 3 % 2))) for call in range(24)], total

    check(story, replays=12)


def test_a_tensor_that_the_call_assigns_is_assigned_in_each_replay():
    class Cell(nn.RNNCell):
        state = None

        def forward(self, x):
            self.state = super().forward(x, self.state).detach()
            return self.state

    def story(wrap):
        cell = Cell(2, 3)
        fast = wrap(cell)
        for _ in range(CALLS):
            yield (y := fast(dg.randn(1, 2))), cell.state is y

    check(story, replays=CALLS - 4)


def test_a_result_has_a_tape_for_any_order_and_for_hooks():
    def story(wrap):
        model = network()
        fast = wrap(model)
        for _ in range(CALLS):
            x = batch()[0].requires_grad_()
            y = fast(x * 2)
            y.register_hook(dg.tanh)
            (slope,) = dg.autograd.grad(y.square().sum(), x, create_graph=True)
            yield dg.autograd.grad(slope.square().sum(), model[0].weight), y.grad_fn.name()

    check(story, replays=CALLS - 4)


def test_a_second_backward_through_a_returned_loss_is_refused_as_it_is_eagerly():
    def story(wrap):
        w = dg.ones(3, requires_grad=True)
        step = wrap(lambda: ((loss := w.exp().sum() + 1).backward(), loss)[1])
        for _ in range(CALLS):
            with pytest.raises(RuntimeError, match="freed") as error:
                step().backward()
            yield str(error.value), w.grad

    check(story, replays=CALLS - 4)


def test_inference_mode_and_the_history_of_an_argument_are_seen():
    def story(wrap):
        w = dg.ones(2, requires_grad=True)
        by_mode = wrap(lambda: w * (2 if dg.is_inference_mode_enabled() else 3))
        by_history = wrap(lambda x: x * len(x.grad_fn.name()))
        for mode, function in [(dg.no_grad, dg.sin)] * 4 + [(dg.inference_mode, dg.tanh)]:
            yield mode()(by_mode)(), by_history(function(w))

    check(story, replays=2)


def test_a_change_of_a_tensors_layout_happens_in_each_call():
    def story(wrap):
        state = dg.zeros(2, 3)
        function = wrap(lambda: state.t_().sum(0))
        return [(function(), state.shape) for _ in range(CALLS)]

    check(story)


@pytest.mark.parametrize(
    ("function", "word"),
    [
        (lambda x: print(x.shape), "print"),
        (lambda x: x.numpy(), "numpy"),
        (lambda x: x * np.random.rand(), "rand"),
        (lambda x: warnings.warn("careful", stacklevel=1), "warn"),
        (lambda x: dg.get_rng_state(), "generator"),
        (lambda x: x * dg.get_num_threads(), "get_num_threads"),
        (lambda x: (each for each in x), "generator"),
        (lambda x: dg.compiler.disable(dg.sin, reason="by request")(x), "by request"),
    ],
)
@pytest.mark.filterwarnings("ignore:careful")
def test_the_reason_has_the_file_the_line_and_the_cause(function, word):
    report = dg.compiler.report(warmed(function, dg.ones(2)))
    assert (report.replays, report.eager_calls, report.programs) == (0, 5, 0)
    assert report.reason.startswith(f"{__file__}:{function.__code__.co_firstlineno}: ")
    assert word in report.reason.partition(": ")[2]


def test_the_reason_for_a_miss_names_what_has_changed():
    settings = {"rates": [1.0]}
    compiled = warmed(lambda x: x * settings["rates"][0], dg.ones(2), fullgraph=True)
    settings["rates"][0] = 2.0
    compiled(dg.ones(2))
    assert dg.compiler.report(compiled).reason.endswith("settings['rates'][0] has changed")


def test_a_function_that_keeps_missing_stops_recording_and_has_few_programs():
    traced = []
    compiled = dg.compile(lambda x: x + 1)
    for size in range(200):
        compiled(dg.ones(size))
        traced.append(dg.compiler.report(compiled).programs)
    assert max(traced) == 16
    assert traced[-1] < 16


def test_programs_keep_no_tensor_or_object_alive():
    gc.collect()
    before, model = cpu_memory_stats()["live"], network()
    compiled = warmed(lambda model, x: model(x).sum(), model, dg.ones(3000, 4))
    assert dg.compiler.report(compiled).replays
    gone = weakref.ref(model)
    del model
    assert gone() is None
    assert cpu_memory_stats()["live"] - before < 50_000
    del compiled
    assert cpu_memory_stats()["live"] <= before


@pytest.mark.slow
def test_the_profiler_vmap_forward_mode_and_an_outer_compile_see_every_operation():
    x = dg.arange(3.0)
    square = warmed(lambda x: x * x, x)
    with dg.profiler.profile() as profile:
        square(x)
    assert any("mul" in event.key for event in profile.key_averages())
    assert dg.func.vmap(square)(x.expand(2, 3)).tolist() == [[0, 1, 4]] * 2
    assert dg.func.jvp(square, (x,), (x,))[1].tolist() == [0, 2, 8]
    assert dg.func.grad(lambda x: square(x).sum())(x).tolist() == [0, 2, 4]
    outer = warmed(lambda x: square(x) + 1, x, fullgraph=True)
    assert outer(x + 1).tolist() == [2, 5, 10]


def test_recording_leaves_the_trace_function_the_builtins_and_the_collector_as_they_were():
    def tracer(*event):
        return None

    before, plain = sys.gettrace(), getattr
    sys.settrace(tracer)
    try:
        with pytest.raises(ZeroDivisionError):
            warmed(lambda: 1 / 0)
        compiled = warmed(dg.sin, dg.ones(1))
        assert sys.gettrace() is tracer
    finally:
        sys.settrace(before)
    assert dg.compiler.report(compiled).replays
    assert getattr is plain
    assert gc.isenabled()


def test_another_thread_has_its_own_modes():
    w, found = dg.ones(2, requires_grad=True), []
    compiled = warmed(lambda: w * 2)
    thread = threading.Thread(target=dg.no_grad()(lambda: found.append(compiled().requires_grad)))
    thread.start()
    thread.join()
    assert found == [False]


def test_a_compiled_function_is_named_bound_and_pickled_like_a_function():
    class Scaler:
        factor = 3

        @dg.compile(mode="max-autotune", dynamic=True)
        def scale(self, x):
            return x * self.factor

    assert (doubled.__name__, doubled.__doc__, str(inspect.signature(doubled))) == ("doubled", "Twice x.", "(x)")
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    assert pickle.loads(pickle.dumps(dg.compile(dg.neg)))(dg.ones(())) == -1
    assert [Scaler().scale(x=dg.ones(())).item() for _ in range(4)] == [3] * 4
    assert dg.compiler.report(Scaler().scale).replays == 2
    assert dg.compile(abs, disable=True) is abs
    with pytest.raises(TypeError, match="fullgraf"):
        dg.compile(abs, fullgraf=True)
    with pytest.raises(TypeError, match="got int"):
        dg.compile(3)
    with pytest.raises(TypeError, match="result of compile"):
        dg.compiler.report(abs)


def test_a_compiled_module_is_the_module_under_another_face():
    model = network()
    fast = dg.compile(model)
    assert fast._orig_mod is model
    assert isinstance(fast, nn.Sequential)
    assert repr(fast) == repr(model)
    assert type(fast[:2]) is nn.Sequential
    fast.extra = nn.Parameter(dg.ones(1))
    assert model.extra is fast.extra
    outer = nn.ModuleDict({"inner": fast})
    for prefix in ("", "_orig_mod."):
        state = {name: dg.randn_like(value.float()) for name, value in model.state_dict().items()}
        fast.load_state_dict({prefix + name: value for name, value in state.items()})
        assert dg.equal(model[0].weight, state["0.weight"])
        outer.load_state_dict({f"inner.{prefix}{name}": -value for name, value in state.items()})
        assert dg.equal(model[0].weight, -state["0.weight"])
    file = io.BytesIO()
    dg.save(fast, file)
    file.seek(0)
    for other in (copy.deepcopy(fast), pickle.loads(pickle.dumps(fast)), dg.load(file, weights_only=False)):
        assert other._orig_mod is not model
        assert frozen(other.state_dict()) == frozen(model.state_dict())


def test_a_module_compiles_in_place_and_its_copies_are_plain():
    model, x = nn.Linear(2, 2), dg.ones(2)
    expected = model(x)
    assert model.compile(mode="default") is None
    assert all(dg.equal(model(x), expected) for _ in range(4))
    assert dg.compiler.report(model).replays == 2
    assert list(inspect.signature(model.forward).parameters) == ["input"]
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert "forward" not in vars(other)
        assert dg.equal(other(x), expected)


def test_reset_and_the_eager_stance():
    x = dg.ones(1)
    compiled = warmed(dg.sin, x)
    replays = dg.compiler.report(compiled).replays
    with dg.compiler.set_stance("force_eager"):
        compiled(x)
    dg.compiler.set_stance("force_eager")(compiled)(x)
    assert dg.compiler.report(compiled).replays == replays
    compiled(x)
    assert dg.compiler.report(compiled).replays == replays + 1
    dg.compiler.reset()
    assert dg.compiler.report(compiled).programs == 0


def test_a_function_cannot_tell_that_it_is_compiled():
    compiler = dg.compiler
    ask = warmed(lambda: [compiler.is_compiling(), compiler.is_dynamo_compiling(), compiler.is_exporting()])
    assert ask() == [False] * 3
    assert compiler.report(ask).replays


def test_a_hidden_warning_comes_when_the_filters_change():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        compiled = warmed(lambda x: (x * 1j).float(), dg.ones(2))
        assert dg.compiler.report(compiled).replays
        with pytest.warns(UserWarning, match="imaginary"):
            compiled(dg.ones(2))


@pytest.mark.parametrize(("name", "value"), [("__defaults__", (1, 2)), ("__name__", "other"), ("__doc__", "Other.")])
def test_fields_of_a_function_that_does_not_run_are_guarded(name, value):
    def idle(a=0, b=0):
        """Idle."""

    compiled = warmed(lambda: getattr(idle, name))
    assert dg.compiler.report(compiled).replays
    setattr(idle, name, value)
    assert compiled() == value


def test_attributes_of_an_enum_member_found_by_value_are_guarded():
    class Level(enum.Enum):
        LOW = 1

    Level.LOW.gain = 2
    compiled = warmed(lambda x: x * Level(1).gain, dg.ones(()))
    assert dg.compiler.report(compiled).replays
    Level.LOW.gain = 3
    assert compiled(dg.ones(())).item() == 3


def test_an_assignment_by_dunder_that_changed_nothing_is_not_lost():
    class Settings:
        pass

    settings = Settings()
    compiled = warmed(lambda: object.__setattr__(settings, "ready", True))
    settings.ready = False
    compiled()
    assert settings.ready


def lookup_step(table):
    def step(index):
        table.grad = None
        table[index].sin().sum().backward()

    return step


def test_an_old_gradient_goes_before_the_new_one_comes():
    table, index = dg.ones(1024, 256, requires_grad=True), dg.tensor([1, 2])
    compiled = dg.compile(lookup_step(table))
    compiled(index)
    for _ in range(3):  # the recording, and replays
        restart_cpu_peak()
        before = cpu_memory_stats()["live"]
        compiled(index)
        assert restart_cpu_peak() - before < table.nbytes / 2
    assert dg.compiler.report(compiled).replays == 2


@pytest.mark.parametrize("keep", [lambda grad: grad, dg.Tensor.detach, lambda grad: grad.data, dg.Tensor.numpy])
def test_an_old_gradient_that_is_kept_stays_whole(keep):
    table, kept = dg.zeros(64, 256, requires_grad=True), []
    compiled = dg.compile(lookup_step(table))
    for row in range(5):
        compiled(dg.tensor([row]))
        kept.append(keep(table.grad))
    assert dg.compiler.report(compiled).replays
    assert [each[:, 0].argmax().item() for each in kept] == list(range(5))


def test_a_miss_after_an_old_gradient_has_gone_ends_as_an_eager_call():
    table = dg.zeros(64, 256, requires_grad=True)

    def step(x):
        had_gradient, table.grad = table.grad is not None, None
        if x.sum() > 0:
            (table * x).sum().backward()
        return had_gradient

    compiled = warmed(step, dg.ones(256))
    assert dg.compiler.report(compiled).replays
    assert compiled(-dg.ones(256))
    assert table.grad is None
