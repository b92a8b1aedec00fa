import gzip
import json
import threading

import numpy as np
import pytest

import dyngraph as dg
from dyngraph import nn
from dyngraph.profiler import ProfilerActivity, profile, record_function, schedule, tensorboard_trace_handler


def totals(recorded):
    return {each.key: each for each in recorded.key_averages()}


def test_operations_kernels_and_rules_are_counted(device):
    layer, x = nn.Linear(8, 4).to(device), dg.randn(2, 8, device=device)
    with profile(profile_memory=True, with_flops=True, record_shapes=True) as recorded:
        for _ in range(3):
            with record_function("forward"):
                y = layer(x).tanh()
        y.sum().backward()
    x.exp()
    found = totals(recorded)
    assert [found[name].count for name in ("forward", "Linear.forward", "tanh", "TanhBackward")] == [3, 3, 3, 1]
    assert "exp" not in found
    memory = "cpu_memory_usage" if device == "cpu" else "device_memory_usage"
    assert getattr(found["tanh"], memory) == 3 * 32
    assert getattr(found["forward"], memory) == 6 * 32
    product = next(event for event in recorded.events() if event.name == "matmul")
    assert (product.flops, product.input_shapes[0]) == (2 * 2 * 8 * 4, [2, 8])
    assert [product.cpu_parent.name, product.cpu_parent.cpu_parent.name] == ["Linear.forward", "forward"]
    assert (product.device_start is None) == (device == "cpu")


def test_an_operation_counts_once_beside_its_kernel_of_the_same_name():
    with profile() as recorded:
        for _ in range(2):
            nn.functional.cross_entropy(dg.randn(2, 3), dg.tensor([0, 1]))
    assert totals(recorded)["cross_entropy"].count == 2


def test_an_in_place_operation_takes_no_memory():
    x = dg.ones(4)
    with profile(profile_memory=True) as recorded:
        x.exp_()
    assert totals(recorded)["exp"].cpu_memory_usage == 0


def test_self_times_add_up_to_the_whole():
    with profile() as recorded, record_function("all"):
        nn.functional.normalize(dg.randn(4, 4, requires_grad=True)).sum().backward()
    assert recorded.events().self_cpu_time_total == pytest.approx(totals(recorded)["all"].cpu_time_total)
    assert recorded.events()[0].cpu_time_total == pytest.approx(recorded.events()[0].end - recorded.events()[0].start)


def test_a_table_sorts_limits_and_groups():
    with profile(record_shapes=True, with_stack=True) as recorded:
        dg.ones(2).sin().cos().cos()
        dg.ones(3).cos()
    lines = recorded.key_averages().table(sort_by="count", row_limit=1).splitlines()
    assert [line.split()[0] for line in lines] == ["Name", "----", "cos", "Self"]
    assert "[[3]]" in recorded.key_averages(group_by_input_shape=True).table(sort_by="self_cuda_time_total")
    assert "test_profiler.py(" in recorded.key_averages(group_by_stack_n=1).table(max_src_column_width=None)
    with pytest.raises(AttributeError, match="no 'speed'"):
        recorded.key_averages().table(sort_by="speed")


@pytest.mark.parametrize("name", ['a"b\\', "line\nbreak\0", "</script>", "naïve 名前 🙂", "\ud800", ""])
def test_a_name_stays_text_in_the_trace(name, tmp_path):
    with profile(profile_memory=True) as recorded, record_function(name):
        dg.ones(2).exp()
    recorded.export_chrome_trace(tmp_path / "trace.json")
    region, kernel, counter = json.loads((tmp_path / "trace.json").read_bytes())["traceEvents"]
    assert (region["name"], kernel["name"], counter["ph"]) == (name, "exp", "C")
    assert region["ts"] <= kernel["ts"] <= kernel["ts"] + kernel["dur"] <= region["ts"] + region["dur"]
    assert len(recorded.key_averages().table().encode().splitlines()) == 5


def test_a_trace_avoids_the_spellings_that_perfetto_misreads(tmp_path):
    names = ["naïve 名前 🙂", "end\\", "two\\\\", '\\"', "C:\\runs"]
    with profile() as recorded:
        recorded.add_metadata_json("best", "[Infinity, 1e999, 0.5]")
        for name in names:
            record_function(name)(list)()
    recorded.export_chrome_trace(tmp_path / "trace.json")
    text = (tmp_path / "trace.json").read_text("utf-8")
    trace = json.loads(text)
    assert [entry["name"] for entry in trace["traceEvents"]] == names and trace["best"] == ["Infinity", "1e999", 0.5]
    assert names[0] in text and r'\\",' not in text


def test_a_region_that_outlasts_the_one_around_it_gets_a_track_of_its_own(tmp_path):
    def batches():
        with record_function("epoch"):
            yield from (dg.ones(2).sin(), dg.ones(2).cos())

    with profile() as recorded:
        waiting = batches()
        with record_function("first"):
            next(waiting)
        with record_function("second"):
            next(waiting)
        waiting.close()
    recorded.export_chrome_trace(tmp_path / "trace.json")
    entries = json.loads((tmp_path / "trace.json").read_bytes())["traceEvents"]
    assert [entry["name"] for entry in entries if entry["ph"] == "X"] == ["first", "sin", "cos", "second"]
    begin, end = (entry for entry in entries if entry["name"] == "epoch")
    assert (begin["ph"], end["ph"], begin["id"]) == ("b", "e", end["id"])
    assert end["ts"] - begin["ts"] == pytest.approx(totals(recorded)["epoch"].cpu_time_total)


def test_a_function_that_computes_in_numpy_is_timed():
    class Sine(dg.autograd.Function):
        forward = staticmethod(lambda ctx, x: dg.from_numpy(np.sin(x.detach().numpy())))
        backward = staticmethod(lambda ctx, grad: grad)

    with profile() as recorded:
        Sine.apply(dg.ones(2, requires_grad=True)).sum().backward()
    found = totals(recorded)
    assert [found[name].count for name in ("Sine.apply", "Sine.backward")] == [1, 1]
    assert found["Sine.apply"].self_cpu_time_total > 0


def test_lapack_is_timed_as_a_part_of_its_operation(device):
    matrix = dg.eye(3, device=device)
    with profile() as recorded:
        dg.linalg.eigvalsh(matrix)
    (routine,) = (event for event in recorded.events() if event.name == "eigvalsh routine")
    assert routine.cpu_parent.name == "eigvalsh" and routine.self_cpu_time_total > 0


def test_wide_letters_keep_a_table_aligned():
    with profile() as recorded:
        record_function("名前名前")(list)()
    heading, _, row, _ = recorded.key_averages().table().splitlines()
    assert len(row) + 4 == len(heading)


@pytest.mark.parametrize("skip_first_wait", [0, 1])
@pytest.mark.parametrize("repeat", [0, 2])
def test_a_schedule_is_pytorchs(repeat, skip_first_wait):
    torch = pytest.importorskip("torch", reason="PyTorch is the oracle for this test")
    options = {"wait": 2, "warmup": 1, "active": 2, "repeat": repeat, "skip_first": 3}
    ours, theirs = (make(**options, skip_first_wait=skip_first_wait) for make in (schedule, torch.profiler.schedule))
    assert [ours(step).name for step in range(25)] == [theirs(step).name for step in range(25)]


@pytest.mark.parametrize(("accumulate", "expected"), [(False, [[2, 3], [6, 7]]), (True, [[2, 3], [2, 3, 6, 7]])])
def test_only_the_active_steps_are_recorded(accumulate, expected):
    cycles = []

    def ready(recorded):
        cycles.append([event.input_shapes[0][0] for event in recorded.events() if event.name == "exp"])

    plan = schedule(wait=1, warmup=1, active=2, repeat=2)
    with profile(schedule=plan, on_trace_ready=ready, record_shapes=True, acc_events=accumulate) as recorded:
        for step in range(12):
            dg.ones(step).exp()
            recorded.step()
    assert cycles == expected


def test_the_trace_handler_writes_a_file(tmp_path):
    with profile(on_trace_ready=tensorboard_trace_handler(tmp_path / "logs", "w", use_gzip=True)) as recorded:
        recorded.add_metadata("run", 'a "b"')
    (path,) = (tmp_path / "logs").glob("w.*.pt.trace.json.gz")
    assert json.loads(gzip.decompress(path.read_bytes())) == {"run": 'a "b"', "traceEvents": []}


def test_profiles_overlap_and_see_other_threads():
    first, second = profile(activities=[ProfilerActivity.CPU]), dg.autograd.profiler.profile()
    first.start()
    with second:
        thread = threading.Thread(target=record_function("job")(dg.ones(2).exp))
        thread.start()
        thread.join()
        first.stop()
        dg.ones(2).sin()
    assert (set(totals(first)), set(totals(second))) == ({"job", "exp"}, {"job", "exp", "sin"})


def test_an_error_ends_the_recording_and_keeps_its_events():
    with pytest.raises(KeyError), profile() as recorded, record_function("region"):
        raise KeyError
    dg.ones(2).exp()
    assert set(totals(recorded)) == {"region"}


def test_misuse_is_explained():
    with profile() as recorded:
        with pytest.raises(RuntimeError, match="after the block"):
            recorded.key_averages()
        with pytest.raises(RuntimeError, match="running already"):
            recorded.start()
    with pytest.raises(ValueError, match="ProfilerActivity"):
        profile(activities=["cpu"])
    with pytest.raises(TypeError, match="as text"):
        record_function(3)


def lineage(recorded, name):
    event, names = next(event for event in recorded.events() if event.name == name), []
    while event := event.cpu_parent:
        names.append(event.name)
    return names


@pytest.mark.parametrize("hooked", [False, True])
def test_layers_nest_and_only_the_outermost_operation_is_named(hooked):
    class Mine(nn.Module):
        def forward(self, x):
            return nn.functional.normalize(x)

    model = nn.Sequential(nn.Linear(2, 2), Mine())
    if hooked:
        model[0].register_forward_hook(lambda *call: call[2].logsumexp(0, True))
    with profile() as recorded:
        model(dg.ones(3, 2))
    assert lineage(recorded, "matmul") == ["Linear.forward", "Sequential.forward"]
    assert lineage(recorded, "normalize") == ["Mine.forward", "Sequential.forward"]
    named = {event.name for event in recorded.events() if event.kind == "operation" and "." not in event.name}
    assert named == ({"normalize", "logsumexp"} if hooked else {"normalize"})


def test_a_step_has_its_optimizers_name_and_shows_the_operations_of_its_closure():
    weight = nn.Parameter(dg.ones(2))
    with profile() as recorded:
        dg.optim.Adam([weight]).step(lambda: weight.logsumexp(0).backward())
    assert lineage(recorded, "logsumexp") == lineage(recorded, "backward") == ["Adam.step"]


def test_a_watch_leaves_nothing_on_the_path_of_a_call():
    before = dg._core.UPWARD.interceptions
    with profile():
        assert dg._core.UPWARD.interceptions != before
    assert dg._core.UPWARD.interceptions == before
