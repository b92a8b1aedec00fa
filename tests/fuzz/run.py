"""Fuzzes one reader with atheris (`pip install atheris`).

    python tests/fuzz/run.py {checkpoint,pytorch,generator,optimizer} FOLDER -max_total_time=1800

Other arguments go to libFuzzer. FOLDER gets the corpus and, for each distinct exception, `finding-*` with the input and
`finding-*.txt` with the traceback; the run goes on. A crash, a hang or a huge allocation ends it, and leaves its input.
"""

import gc
import json
import sys
import time
import traceback
import warnings
from importlib import import_module
from pathlib import Path
from types import FunctionType

import atheris
from targets import TARGETS

READERS = {
    "checkpoint": ("dyngraph.serialization", "dyngraph.serialization.structure"),
    "pytorch": ("dyngraph.serialization", "dyngraph.serialization.pytorch", "pickle"),
    "generator": ("dyngraph.random.generators",),
    "optimizer": ("dyngraph.optim",),
}
# What mutation would take long to find, and the instrumentation cannot see, since it is in tables or in C.
WORDS = [
    "-1", "4294967296", "1152921504606846976", "null", "true", "1e999", "[]", "{}", '["ref",0]', '["tuple",0,',
    '"cuda:0"', '"U64"', '"BF16"', '"|O"', '"V0"', '"tree_entry"', "\n--\n", "ctorch\nSize\n", "c__builtin__\nset\n",
]  # fmt: skip


def instrument(modules):
    """Only the reader, since the rest of the package would cost time and reward nothing of interest."""
    for name in modules:
        import_module(name)
    for function in gc.get_objects():
        if type(function) is FunctionType and (function.__module__ or "").startswith(modules):
            atheris.instrument_func(function)


def record(folder, data, error):
    """Keep the first input for each class of exception and line of ours that raised it."""
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((frame for frame in reversed(frames) if "dyngraph" in Path(frame.filename).parts), frames[-1])
    path = folder / f"finding-{type(error).__name__}-{Path(frame.filename).stem}-{frame.lineno}"
    if not path.exists():
        path.write_bytes(data)
        path.with_suffix(".txt").write_text("".join(traceback.format_exception(error)), errors="backslashreplace")


def main(name, folder, *options):
    target, seeds = TARGETS[name]
    instrument(READERS[name])
    folder = Path(folder)
    (corpus := folder / "corpus").mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(seeds()):
        (corpus / f"seed-{index}").write_bytes(seed)
    (words := folder / "words").write_text("\n".join(json.dumps(word).replace("\\n", "\\x0a") for word in WORDS))

    def run(data):
        start = time.process_time()
        try:
            target(data)
            if time.process_time() - start > 5:
                raise TimeoutError("the input took over 5 s of CPU time")
        except Exception as error:
            record(folder, data, error)

    warnings.simplefilter("ignore")
    # The time is by the clock, and so leaves room for a busy machine.
    defaults = [f"-artifact_prefix={folder}/", f"-dict={words}", "-timeout=60", "-print_final_stats=1"]
    atheris.Setup([sys.argv[0], str(corpus), *defaults, *options], run)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
