"""Calls every public function, class and tensor method with bad arguments, and lists the calls that crash or hang.

    PYTHONPATH=tests python tests/hardening/wild_calls.py --calls 2000 --seed 7 [--only conv]

A call with nothing but bad arguments stops at the first check. So this guesses until a call works, and then spoils one
or two of its arguments at a time. Arguments are kept as source text, so each line of the report is a reproduction.
"""

import argparse
import contextlib
import inspect
import mmap
import os
import random
import re
import sys
import tempfile
import warnings
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from confinement import cap_time, forked

import dyngraph as dg

PROMISED = Path(__file__).parents[1] / "public_api.txt"
# What Python itself does with any object or class.
MACHINERY = re.compile(r"__(class|init_subclass|subclasshook|new|[gs]etattr|getattribute|delattr|dir|sizeof|pyx.*)__")
SECONDS_PER_CALL = 3

HUGE = ["2**31", "2**32 + 1", "2**40", "2**62", "2**63 - 1", "2**63", "2**64 + 2", "-2**31", "-2**62", "-2**63"]
NUMBERS = [*HUGE, "-100", "-3", "-2", "-1", "0", "1", "3", "5", "13", "100"]
FLOATS = ["0.0", "-1.5", "1e-300", "1e30", "1e308", "float('inf')", "-float('inf')", "float('nan')"]
OTHERS = [
    "None", "True", "''", "'x'", "b'x'", "1j", "...", "object()", "{}", "{1: 2}", "()", "[]", "[[]]", "[None]", "int",
    "[[1], [1, 2]]", "[1] * 33", "[1] * 100", "slice(None, None, -1)", "slice(2**62, -2**62, -2**63)", "dg.Tensor",
    "np.ones((2, 2))", "np.array(['x'])", "np.int64(-1)", "dg.bool", "dg.int8", "dg.float16", "'cuda:99'",
    "lambda *a: a",
]  # fmt: skip
DTYPES = ["bool", "uint8", "int8", "int32", "int64", "float16", "bfloat16", "float32", "float64"]

# For parameters with these names, what is likely to work. X is a float tensor, I an index, and S their shape.
GUESSES = {
    "self|input[12]?|x[12]?|a|b|A|B|tensor[12]?|other|src|source|query|key|value|end|anchor|positive|negative": ["X"],
    "weight|bias|running_.*|mat.*|vec.*|batch[12]|values|boundaries|sorted_sequence": ["X", "X", "dg.rand(2)"],
    "index|indices|target|offsets|.*lengths|repeats": ["I", "dg.tensor([0, 1])", "dg.tensor([2, 1])", "X", "(I,)"],
    ".*mask|condition": ["X > 0.5"],
    "tensors|inputs|outputs|params|parameters|sequences": ["[X, X]", "X"],
    "dim.?|axis.?|.*_dim|dimension|diagonal|offset|start|.*padding": ["0", "1", "-1", "(1, 1)"],
    "size|shape|sizes|dims|.*_size|.*_shape|stride|dilation|pad|shifts|reps": ["S", "1", "2", "(2, 2)", "(1, 0)"],
    "n|k|num_.*|.*_features|.*_channels|groups|.*heads?|d_model|.*_factor|steps?|chunks|length|bins": ["1", "2"],
    "dtype": [f"dg.{name}" for name in DTYPES],
    "device": ["'cpu'"],
    "dataset|data_source|sampler": ["[X, X]"],
    "out": ["X", "dg.empty(0)"],
    "equation": ["'ij,jk'", "'...i,...i'", "'ii'"],
    "mode|reduce|reduction": [
        "'sum'", "'mean'", "'max'", "'amax'", "'prod'", "'none'", "'nearest'", "'linear'", "'bilinear'", "'bicubic'",
        "'area'", "'reflect'", "'replicate'", "'circular'",
    ],
}  # fmt: skip
ANYTHING = ["X", "X", "X", "I", "S", "0", "1", "2", "0.5", "True", "False"]


def public_modules():
    for owner in sorted(set(re.findall(r"^(dyngraph[\w.]*)\.\w+", PROMISED.read_text(), re.MULTILINE))):
        if owner == "dyngraph.multiprocessing":
            continue  # Its functions would start as many processes as they are told to.
        with contextlib.suppress(ImportError):  # Some owners are classes.
            yield owner.replace("dyngraph", "dg", 1), import_module(owner)


def public_callables():
    """Each one's name, as source text, and its parameters."""
    found = {}
    for path, module in public_modules():
        for name in sorted(dir(module)):
            if not name.startswith("_") and callable(value := getattr(module, name)):
                found.setdefault(id(value), (f"{path}.{name}", value))
    for name in dir(dg.Tensor):
        value = getattr(dg.Tensor, name)
        if inspect.isdatadescriptor(value) and not name.startswith("_"):
            found[name] = f"(lambda self, value: setattr(self, {name!r}, value) or self)", lambda self, value: None
        elif callable(value) and not re.match(r"_[^_]", name) and not MACHINERY.fullmatch(name):
            found.setdefault(id(value), (f"dg.Tensor.{name}", value))
    return {name: parameters_of(value) for name, value in found.values()}


def parameters_of(function):
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return [inspect.Parameter("arguments", inspect.Parameter.VAR_POSITIONAL)]


class Caller:
    """Makes up arguments: dicts from a position or a keyword to source text."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.shape = ()

    def guess(self, parameters):
        self.shape = (2,) * self.random.choice([0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5])
        arguments = {}
        for each in parameters:
            if each.kind is each.VAR_POSITIONAL:
                for _ in range(self.random.randint(1, 3)):
                    arguments[len(arguments)] = self.likely(each.name)
            elif each.default is each.empty and each.kind is not each.VAR_KEYWORD:
                arguments[each.name if each.kind is each.KEYWORD_ONLY else len(arguments)] = self.likely(each.name)
        options = [each.name for each in parameters if each.default is not each.empty]
        return arguments | {name: self.likely(name) for name in options if self.random.random() < 0.2}

    def likely(self, name):
        choices = next((row for names, row in GUESSES.items() if re.fullmatch(names, name)), ANYTHING)
        text = self.random.choice(choices if self.random.random() < 0.9 else ANYTHING)
        tensor = self.random.choice(["dg.rand(S)", "dg.rand(S, requires_grad=True)"])
        return text.replace("X", tensor).replace("I", "dg.randint(2, S)").replace("S", str(self.shape))

    def spoil(self, arguments, parameters):
        keys = [*arguments, *arguments, *(each.name for each in parameters if each.default is not each.empty)] or [0]
        chosen = self.random.choices(keys, k=self.random.choice([1, 1, 2]))
        if self.random.random() < 0.1:
            # Operands must often agree in shape, so they also go wrong together.
            shape = self.bad_shape()
            return {key: re.sub(r"\((2, )*2,?\)", shape, text) for key, text in arguments.items()}
        return arguments | {key: self.bad(arguments.get(key, "1")) for key in chosen}

    def bad_shape(self):
        rank = self.random.choice([len(self.shape)] * 6 + [0, 1, 2, 3, 4, 5, 12, 32])
        sizes = [self.random.choice([0, 1, 2, 2, 2, 3]) for _ in range(rank)]
        return str(tuple(sizes))

    def bad(self, old):
        pick = self.random.choice
        numbers = [pick(NUMBERS) for _ in range(pick([1, 2, 2, 3, 4]))]
        plain = [numbers[0], numbers[0], pick(FLOATS), f"({', '.join(numbers)},)"]
        tensors = [
            f"dg.rand({self.bad_shape()}, requires_grad=True)",
            f"dg.ones({pick([self.shape, self.bad_shape()])}, dtype=dg.{pick(DTYPES)})",
            f"dg.full({pick([self.shape, (2,)])}, {numbers[0]})",
            f"dg.full({self.shape}, {pick(FLOATS)})",
            f"dg.tensor([{', '.join(numbers)}])",
            pick([f"dg.ones(()).expand({self.shape})", f"dg.from_numpy(np.broadcast_to(np.float32(1), {self.shape}))"]),
            f"dg.rand({self.shape})[..., ::-1]",
        ]
        alike, unlike = (tensors, plain) if "dg." in old else (plain, tensors)
        text = pick(pick([alike, alike, alike, alike, unlike, OTHERS]))
        return f"[dg.rand({self.shape}), {text}]" if old.startswith("[dg.") and pick([True, False]) else text


def source(name, arguments):
    positional = [text for key, text in arguments.items() if isinstance(key, int)]
    named = [f"{key}={text}" for key, text in arguments.items() if isinstance(key, str)]
    return f"{name}({', '.join(positional + named)})"


def use(result):
    """Read what a call gave and go back through it, since a bad layout or a bad saved value shows only then."""
    for each in result[:4] if isinstance(result, tuple | list) else [result]:
        if isinstance(each, dg.Tensor) and each.numel() < 10_000:
            each.detach().clone()
            if each.requires_grad:
                each.backward(dg.ones_like(each), retain_graph=True)


def exercise(name, parameters, seed, calls, latest):
    """Make the calls, each of which is first written to `latest`."""
    caller, working, inputs = Caller(f"{seed} {name}"), [], ""
    dg.manual_seed(seed)
    for _ in range(calls):
        fresh = not working or caller.random.random() < 0.15
        if fresh:
            arguments, inputs = caller.guess(parameters), ""
        else:
            caller.shape, arguments, inputs = caller.random.choice(working)
        if not fresh or caller.random.random() < 0.2:
            arguments = caller.spoil(arguments, parameters)
        text = source(name, arguments)
        with contextlib.suppress(Exception):
            result = attempt(text, latest)
            if isinstance(result, dg.nn.Module):
                inputs = inputs or source("", caller.guess(parameters_of(result.forward)))
                result = attempt(text + inputs, latest)
            elif isinstance(result, dg.distributions.Distribution):
                result = attempt(f"{text}.sample()", latest)
            if fresh:
                working.append((caller.shape, arguments, inputs))
            use(result)
    latest[-1] = bool(working)


def attempt(text, latest):
    latest[: len(text) + 1] = text.encode() + b"\n"
    cap_time(SECONDS_PER_CALL)
    return eval(text, {"dg": dg, "np": np})


def stay_local(event, arguments):
    """Data sets can be told to download, and no call may reach the network or start a program."""
    if event in ("urllib.Request", "socket.getaddrinfo", "socket.connect", "subprocess.Popen"):
        raise PermissionError(event)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--calls", type=int, default=100, help="for each function")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a regular expression for the functions' names")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    # A GPU cannot be used after a fork. The two calls import, once, what each child would.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    dg.cuda.is_available()
    dg.ones(1).bfloat16().numpy()
    dg.distributed.init_process_group()
    sys.addaudithook(stay_local)
    callables = {name: found for name, found in public_callables().items() if re.search(options.only, name)}
    faults = reached = 0
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, parameters in callables.items():
            with mmap.mmap(-1, 1 << 14) as latest:
                if fault := forked(partial(exercise, name, parameters, options.seed, options.calls, latest)):
                    faults += 1
                    print(f"{fault}: {latest.readline().decode()}", end="", flush=True)
                reached += latest[-1]
    print(f"{len(callables)} functions, {reached} of them with a working call to spoil, {faults} faults")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
