"""The command line. It is parsed by hand, since all that follows a program's name belongs to the program."""

import sys

from .running import UsageError, run

USAGE = """\
usage: python -m dyngraph run [OPTIONS] SCRIPT [ARGS...]    run a program with `torch` standing for dyngraph
       python -m dyngraph run [OPTIONS] COMMAND [ARGS...]   a console script, such as pytest
       python -m dyngraph run [OPTIONS] -m MODULE [ARGS...]
       python -m dyngraph run [OPTIONS] -c CODE [ARGS...]
       python -m dyngraph link                              make `torch` stand for dyngraph in this virtual environment
       python -m dyngraph check PATH...                     list the names that a program uses and dyngraph lacks
       python -m dyngraph info                              print what a bug report needs

OPTIONS are torchrun's for one machine, such as --nproc-per-node N."""


def _carry_out(words: list[str]) -> int:
    match words:
        case ["-h" | "--help"] | ["run" | "torchrun" | "link" | "check" | "info", "-h" | "--help"]:
            print(USAGE)
        case ["run", first, *_] if not first.startswith("--"):
            run(words[1:])
        case ["run" | "torchrun", *others] if others:
            from .launching import launch

            launch(others)
        case ["rank", *prefixed] if prefixed:
            run([word[1:] for word in prefixed])
        case ["link"]:
            from .link import link

            link()
        case ["check", *paths] if paths:
            from .check import check

            return check(paths)
        case ["info"]:
            from .info import info

            info()
        case _:
            raise UsageError(USAGE)
    return 0


def main(words: list[str]) -> int:
    """Carry out a command, and return its exit status."""
    try:
        return _carry_out(words)
    except UsageError as error:
        print(error, file=sys.stderr)
        return 2
