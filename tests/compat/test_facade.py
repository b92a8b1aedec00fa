"""`torch` as dyngraph. That lasts for a process, so each of these starts one."""

from pathlib import Path

import pytest

from dyngraph.compat import catalog

RUN = "-m", "dyngraph", "run"
pytestmark = pytest.mark.slow


def output(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_tests_that_need_the_facade_pass(python):
    tests = str(Path(__file__).with_name("as_torch.py"))
    assert " passed" in output(python(*RUN, "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", tests))


def test_paths_and_text_are_pytorch_s(python):
    pytest.importorskip("torch")
    program = """
        import pickle, torch
        layer, x = torch.nn.TransformerEncoderLayer(2, 1, 2), torch.ones(2, dtype=torch.float64)
        optimizer = torch.optim.AdamW(layer.parameters())
        values = [x, x.shape, x.dtype, x.device, x.layout, torch.channels_last, layer.linear1.weight, optimizer]
        values += [layer.self_attn, layer.dropout, layer.norm1, layer, torch.Generator(), torch.no_grad()]
        values += [torch.optim.lr_scheduler.StepLR(optimizer, 1), torch.distributions.HalfCauchy(1.0)]
        values += [torch.utils.data.DataLoader([1]), torch.utils.data.DataLoader([1]).sampler, torch.finfo()]
        for value in values:
            print(type(value).__module__, type(value).__name__, pickle.dumps(type(value), 2))
        print(type(x), x, x.shape, x.dtype, x.layout, torch.channels_last, x.type(), torch.FloatTensor)
        for name in "float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu".split():
            limits = torch.finfo(dtype := getattr(torch, name))
            print(dtype, dtype.itemsize, dtype.is_signed, limits.min, limits.max, limits.eps, limits.tiny)
        for dtype in (torch.uint16, torch.uint32, torch.uint64, torch.qint8, torch.quint8, torch.qint32):
            print(dtype, dtype.itemsize, torch.iinfo(dtype).min, torch.iinfo(dtype).max)"""
    assert output(python(*RUN, "program.py", program=program)) == output(python("program.py"))


@pytest.mark.parametrize(("writer", "reader"), [(RUN, ()), ((), RUN)])
def test_pickles_and_files_move_between_torch_and_dyngraph(python, writer, reader):
    start = """
        import pickle, sys, warnings, dyngraph as dg
        torch = __import__("torch") if "dyngraph.compat.importer" in sys.modules else dg"""
    write = """
        model = torch.nn.TransformerEncoderLayer(2, 1, 2)
        adam = torch.optim.Adam(model.parameters())
        plain = torch.ones(2, 3).shape, torch.int8, torch.device("cpu"), torch.strided, torch.ones(1)
        everything = model, adam, torch.distributions.Normal(0.0, 1.0), plain
        for protocol in (2, 5):
            open(f"{protocol}.pickle", "wb").write(pickle.dumps(everything, protocol))
        warnings.simplefilter("ignore")
        for format in ("pytorch", "safetensors"):
            dg.save((*everything, torch.nn.Tanh, torch.optim.SGD), format, format=format)
            dg.save((model.linear1, plain), f"listed.{format}", format=format)"""
    read = """
        loaded = [pickle.load(open(f"{protocol}.pickle", "rb")) for protocol in (2, 5)]
        for format in ("pytorch", "safetensors"):
            loaded.append(torch.load(format, weights_only=False))
            assert loaded[-1][4:] == (dg.nn.Tanh, dg.optim.SGD)
            with torch.serialization.safe_globals([torch.nn.Linear]):
                assert type(torch.load(f"listed.{format}")[0]) is dg.nn.Linear
        for model, adam, normal, plain, *_ in loaded:
            assert model(dg.ones(1, 2)).shape == (1, 2)
            assert adam.param_groups[0]["params"][0] is next(model.parameters())
            assert normal.scale == 1 and plain == (dg.Size([2, 3]), dg.int8, dg.device("cpu"), dg.strided, 1)
        assert ("torch" in sys.modules) == (torch is not dg)"""
    output(python(*writer, "write.py", write=start + write))
    output(python(*reader, "read.py", read=start + read))


def test_the_catalog_has_the_installed_pytorch_s_names_and_no_others():
    torch = pytest.importorskip("torch")
    import pytorch_names

    everyday = "nn nn.functional nn.init optim optim.lr_scheduler autograd utils.data distributions linalg cuda jit"
    for name in ["torch", *(f"torch.{each}" for each in everyday.split())]:
        members = pytorch_names.members(pytorch_names.load(name))
        listed = {*catalog.entries(name), *catalog.submodules(name)}
        own = {
            each
            for each, value in members.items()
            if each[0] != "_" and callable(value) and pytorch_names.is_theirs(pytorch_names.home_of(value))
        }
        assert own - listed == set(), f"PyTorch {torch.__version__}: run tools/pytorch_names.py"
        assert {each for each in catalog.entries(name) if each not in members} - {*catalog.submodules(name)} == set()


def test_starting_imports_no_package_that_the_program_may_not_need(python):
    loaded = output(python(*RUN, "-c", "import sys, torch; print(*sys.modules)")).split()
    assert "torch" in loaded and not {"dyngraph.optim", "dyngraph.amp", "dyngraph.compat.placements"} & {*loaded}


def test_the_distributions_are_found_once_and_only_where_they_are(python, tmp_path):
    (folder := tmp_path / "torch-2.13.0+dyngraph.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: torch\nVersion: 2.13.0+dyngraph\n")
    program = """
from importlib.metadata import distributions
print([each.version for each in distributions(name="torch")].count("2.13.0+dyngraph"), *distributions(path=["nowhere"]))
"""
    assert output(python(*RUN, "-c", program)) == "1\n"
