"""What waits for the device and what does not; bad indices, which surface at the next wait."""

import contextlib

import pytest

import dyngraph as dg
from dyngraph import nn
from dyngraph.nn import functional as F

pytestmark = pytest.mark.usefixtures("cuda")


@pytest.fixture
def on_the_device_alone(machine):
    @contextlib.contextmanager
    def check():
        before = machine.counts.copy()
        yield
        done = machine.counts - before
        assert (done["waits"], done["downloads"], done["uploads"]) == (0, 0, 0)
        assert done["launches"]

    return check


def ones(*shape):
    return dg.ones(*shape, device="cuda")


WAITING = {
    "item": lambda x: x[0].item(),
    "tolist": lambda x: x.tolist(),
    "print": repr,
    "cpu": lambda x: x.cpu(),
    "bool": lambda x: bool(x[0]),
    "nonzero": lambda x: x.nonzero(),
    "mask": lambda x: x[x > 0],
    "synchronize": lambda x: dg.cuda.synchronize(),
}


@pytest.mark.parametrize("wait", WAITING.values(), ids=WAITING)
def test_the_emulator_counts_each_kind_of_wait(on_the_device_alone, wait):
    with pytest.raises(AssertionError), on_the_device_alone():
        wait(ones(3))


def cnn():
    layers = [nn.Conv2d(1, 3, 3, padding=1), nn.BatchNorm2d(3), nn.ReLU(), nn.MaxPool2d(2), nn.AvgPool2d(2)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(), nn.Linear(3, 4)), ones(
        2, 1, 8, 8
    )


def language_model():
    layers = [nn.Embedding(5, 6, padding_idx=0), nn.LayerNorm(6), nn.GELU(), nn.Softmax(-1), nn.Linear(6, 4)]
    return nn.Sequential(*layers), ones(2).long()


@pytest.mark.parametrize("make", [cnn, language_model])
@pytest.mark.parametrize("options", [{}, {"label_smoothing": 0.1, "ignore_index": 2}], ids=["plain", "smoothed"])
def test_a_training_step_stays_on_the_device(on_the_device_alone, make, options):
    model, inputs = make()
    optimizer = dg.optim.AdamW(model.cuda().parameters())
    with on_the_device_alone():
        for _ in range(2):
            optimizer.zero_grad()
            F.cross_entropy(model(inputs), ones(2).long(), **options).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        model.eval()(inputs).argmax(1)


@pytest.mark.parametrize(
    "name", ["SGD", "Nesterov", "Adam", "AdamW", "Adamax", "NAdam", "RAdam", "Adagrad", "RMSprop", "Adadelta", "Muon"]
)
@pytest.mark.parametrize("dtype", [dg.float32, dg.bfloat16], ids=str)
def test_an_optimizer_stays_on_the_device(on_the_device_alone, name, dtype):
    weight = nn.Parameter(ones(3, 2).to(dtype))
    weight.grad = dg.ones_like(weight)
    with on_the_device_alone():
        optimizer = getattr(dg.optim, name)([weight], lr=0.1)
        optimizer.step()
        optimizer.step()


OPERATIONS = {
    "rand": lambda x: dg.rand_like(x) + dg.randn_like(x) + dg.randint(5, x.shape, device="cuda"),
    "randperm": lambda x: dg.randperm(9, device="cuda"),
    "bernoulli": lambda x: dg.bernoulli(x.detach() / 2),
    "multinomial": lambda x: dg.multinomial(x.detach(), 2) + dg.multinomial(x.detach(), 2, replacement=True),
    "normal": lambda x: dg.normal(x.detach(), x.detach()),
    "exponential_": lambda x: x.detach().exponential_(),
    "dropout": lambda x: F.dropout(x, 0.5) + F.dropout1d(x, 0.5),
    "factories": lambda x: dg.eye(4, device="cuda") + dg.arange(4, device="cuda") + dg.linspace(0, 1, 4, device="cuda"),
    "sort": lambda x: x.sort().values[:, :2] + x.topk(2).values,
    "extremes": lambda x: x.max() + x.max(0).values + x.amin(0),
    "statistics": lambda x: x.var(0) + x.norm() + x.logsumexp(0) + x.prod(0) + x.cumsum(0),
    "rearranging": lambda x: dg.cat([x.flip(0), x.tril(), x.t()]).repeat(2, 1),
    "masked_fill": lambda x: x.masked_fill(x > 0, 2.0).clamp(0, 1),
    "indexing": lambda x: x[ones(2).long(), ones(2).long()] + x.gather(1, x.long())[0, :2],
    "index writes": lambda x: x.clone().__setitem__(ones(2).long(), 3.0),
    "mask writes": lambda x: x.clone().__setitem__(x > 0, 3.0),
    "integer division": lambda x: x.long() // x.long() % x.long(),
    "nll_loss": lambda x: F.nll_loss(x, ones(4).long(), weight=ones(4)),
}


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_an_operation_and_its_gradient_stay_on_the_device(on_the_device_alone, operation):
    x = ones(4, 4).requires_grad_()
    with on_the_device_alone():
        result = operation(x)
        if result is not None and result.requires_grad:
            result.sum().backward()


@pytest.mark.parametrize(
    "name",
    ["uniform_", "normal_", "trunc_normal_", "xavier_uniform_", "kaiming_normal_", "orthogonal_", "zeros_", "eye_"],
)
def test_an_initializer_stays_on_the_device(on_the_device_alone, name):
    weight = ones(5, 3)
    with on_the_device_alone():
        getattr(nn.init, name)(weight)


BAD_INDICES = {
    "gather": lambda x, bad: x.gather(0, bad[None]),
    "index_select": lambda x, bad: x.index_select(1, bad),
    "indexing": lambda x, bad: x[bad],
    "indexing by two": lambda x, bad: x[bad.clamp(0, 1), bad],
    "embedding": lambda x, bad: F.embedding(bad, x),
    "cross_entropy": lambda x, bad: F.cross_entropy(x[:2], bad),
    "nll_loss": lambda x, bad: F.nll_loss(x[:2], bad),
}


@pytest.mark.parametrize("use", BAD_INDICES.values(), ids=BAD_INDICES)
@pytest.mark.parametrize("index", [3, -4, 2**40])
def test_a_bad_index_raises_at_the_next_wait_and_only_there(use, index):
    x = ones(3, 3).requires_grad_()
    use(x, dg.tensor([0, index], device="cuda")).sum().backward()
    with pytest.raises(IndexError, match=rf" {index} is out of range for .*3.*cuda:0"):
        dg.cuda.synchronize()
    assert x.sum().item() == 9 and x.grad.isfinite().all().item()


@pytest.mark.parametrize("wait", WAITING.values(), ids=WAITING)
def test_each_kind_of_wait_reports_the_first_bad_index(wait):
    x = ones(3)
    for index in (7, 8):
        x.index_select(0, dg.full((1,), index, device="cuda"))
    with pytest.raises(IndexError, match="index_select: index 7 "):
        wait(x)
    wait(x)


@pytest.mark.parametrize(
    ("draw", "rule"),
    [
        (lambda x: dg.bernoulli(2 * x), "bernoulli: probabilities must be between 0 and 1"),
        (lambda x: dg.normal(x, -x), "normal: std must be at least 0"),
        (lambda x: dg.multinomial(0 * x, 1), "multinomial: weights must be finite"),
        (lambda x: dg.multinomial(x * dg.eye(3, device="cuda"), 2), "multinomial: .* as many positive weights"),
    ],
)
def test_a_bad_parameter_in_a_tensor_raises_at_the_next_wait(draw, rule):
    draw(ones(3))
    with pytest.raises(RuntimeError, match=rule):
        dg.cuda.synchronize()


def test_a_write_to_a_bad_index_touches_nothing():
    x = dg.zeros(3, 3, device="cuda")
    x[1][dg.tensor([3, -4, 2], device="cuda")] = 1.0
    with pytest.raises(IndexError, match="out of range"):
        dg.cuda.synchronize()
    assert x.tolist() == [[0, 0, 0], [0, 0, 1], [0, 0, 0]]


def test_a_wait_in_another_thread_during_the_launch_does_not_hide_a_bad_index(python):
    script = """
        import threading
        import dyngraph as dg
        from dyngraph._core.cuda import driver

        def find_kernel(module, name, find=driver.find_kernel):
            thread = threading.Thread(target=dg.cuda.synchronize)
            thread.start()
            thread.join()
            return find(module, name)

        driver.find_kernel = find_kernel
        dg.ones(3, device="cuda").index_select(0, dg.full((1,), 7, device="cuda"))
        try:
            dg.cuda.synchronize()
        except IndexError as error:
            print(error)
    """
    assert "index 7 is out of range" in python(script)


def test_a_bad_index_belongs_to_its_device(two_devices):
    dg.ones(3, device="cuda:1")[dg.full((1,), 5, device="cuda:1")]
    dg.cuda.synchronize(0)
    with pytest.raises(IndexError, match="cuda:1"):
        dg.cuda.synchronize(1)
