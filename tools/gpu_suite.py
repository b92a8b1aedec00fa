"""A pytest plugin for a run that may be cut short: it writes each failure at once, and replaces a broken worker."""

import os

import pytest


def pytest_configure() -> None:
    # The workers share the cores.
    os.environ.setdefault("OMP_NUM_THREADS", "1")


def is_broken() -> bool:
    """After a bad access, every call fails for the rest of the process. A bad index is reported only once."""
    import dyngraph as dg

    for _ in range(2):
        try:
            if dg.cuda.is_initialized():
                dg.cuda.synchronize()
        except (RuntimeError, IndexError):
            continue
        return False
    return True


@pytest.hookimpl(trylast=True)
def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.failed and "PYTEST_XDIST_WORKER" not in os.environ:
        print(f"\nFAILED {report.nodeid}\n{report.longreprtext}", flush=True)
    # By now the report is on its way. xdist starts another worker for the tests that this one had left.
    elif report.failed and is_broken():
        os._exit(1)
