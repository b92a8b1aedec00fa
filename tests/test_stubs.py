"""The stubs are written apart from the compiled modules, and must say the same."""

import ast
import importlib
import inspect
from pathlib import Path

import pytest

import dyngraph as dg

PACKAGE = Path(dg.__file__).parent
CORE = PACKAGE / "_core"
STUBS = sorted(path for path in CORE.rglob("*.pyi"))


def declarations(path, class_name=None):
    """The statements of a stub, or of one of its classes, by the name that they define."""
    body = ast.parse(path.read_text()).body
    if class_name:
        body = next(node.body for node in body if isinstance(node, ast.ClassDef) and node.name == class_name)
    named = {node.name: node for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    named |= {node.target.id: node for node in body if isinstance(node, ast.AnnAssign)}
    return named | {node.targets[0].id: node for node in body if isinstance(node, ast.Assign)}


def tensor_declarations():
    return declarations(CORE / "tensor.pyi", "Tensor")


def public(names):
    return {name for name in names if not name.startswith("_")}


def module_of(path):
    return importlib.import_module(".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts))


def mismatched_parameters(owner, declared, skip=0, generated=True):
    """The plain functions whose parameters, after the first `skip`, are named differently at run time."""
    mismatches = {}
    for name in public(declared):
        node = declared[name]
        if isinstance(node, ast.FunctionDef) and not node.decorator_list:
            parts = [*node.args.posonlyargs, *node.args.args, node.args.vararg, *node.args.kwonlyargs, node.args.kwarg]
            stated = [part.arg for part in parts if part][skip:]
            actual = list(inspect.signature(getattr(owner, name)).parameters)[skip:]
            if not generated:
                actual = list(inspect.signature(inspect.unwrap(getattr(owner, name))).parameters)
            if (sorted(stated) != sorted(actual)) if generated else stated != actual:
                mismatches[name] = (stated, actual)
    return mismatches


def test_the_stub_and_the_tensor_have_the_same_public_names():
    assert public(tensor_declarations()) == public(dir(dg.Tensor))


def test_the_tensor_has_every_operator_of_its_stub():
    assert [name for name in tensor_declarations() if not hasattr(dg.Tensor, name)] == []


def test_the_methods_take_the_parameters_of_their_stubs():
    assert mismatched_parameters(dg.Tensor, tensor_declarations(), skip=1) == {}


@pytest.mark.parametrize("stub", STUBS, ids=lambda path: str(path.relative_to(CORE)))
def test_a_module_has_what_its_stub_declares(stub):
    module, declared = module_of(stub), declarations(stub)
    assert [name for name in public(declared) if not hasattr(module, name)] == []
    assert mismatched_parameters(module, declared, generated=stub.read_text().startswith("# Generated")) == {}


def test_every_python_function_of_a_cython_module_is_in_a_stub():
    missing = []
    for source in CORE.rglob("*.pyx"):
        lines = source.read_text().splitlines()
        functions = public(line[4 : line.index("(")] for line in lines if line.startswith("def "))
        stub = source.with_suffix(".pyi")
        missing += [f"{stub}: {name}" for name in functions - set(declarations(stub) if stub.exists() else ())]
    assert missing == []
