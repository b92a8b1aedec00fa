"""Running code that might crash, hang or exhaust the machine in a child process, under caps on memory and time."""

import os
import resource
import signal
import subprocess
import sys
import traceback
from pathlib import Path

SIZES = Path("/proc/self/statm")
# Under a sanitizer the same work takes several times as long.
SLOWDOWN = 10 if "san" in os.environ.get("LD_PRELOAD", "") else 1


def cap_memory(megabytes):
    """Let this process grow by that much and no more. Only Linux enforces it."""
    if SIZES.exists():
        limit = int(SIZES.read_text().split()[0]) * resource.getpagesize() + (megabytes << 20)
        resource.setrlimit(resource.RLIMIT_AS, (limit, resource.getrlimit(resource.RLIMIT_AS)[1]))


def cap_time(seconds):
    """End this process after that much more CPU time, which a busy machine does not inflate, or after a deadlock."""
    signal.setitimer(signal.ITIMER_PROF, seconds * SLOWDOWN)
    signal.alarm(300)


def forked(work, megabytes=256, seconds=5):
    """None if `work` returns in a child, and otherwise how the child ended."""
    child = os.fork()
    if not child:
        try:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            cap_memory(megabytes)
            cap_time(seconds)
            work()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code in (-signal.SIGPROF, -signal.SIGALRM):
        return "hang"
    return signal.Signals(-code).name if code < 0 else "error" if code else None


def run_script(path, *arguments):
    """Fail unless a script of the suite succeeds. It gets a new interpreter, which is small and safe to fork."""
    folders = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, path, *map(str, arguments)]
    child = subprocess.run(command, env=os.environ | {"PYTHONPATH": folders}, capture_output=True, text=True)
    assert child.returncode == 0, child.stdout + child.stderr
    return child.stdout
