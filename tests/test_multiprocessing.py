import multiprocessing
import os
import signal
import time

import pytest

from dyngraph.multiprocessing import ProcessExitedException, ProcessRaisedException, spawn

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def test_each_process_gets_its_index_and_the_arguments(tmp_path):
    group = spawn(lambda index, folder: (folder / str(index)).touch(), (tmp_path,), 3, False, start_method="fork")
    while not group.join():
        pass
    assert (sorted(os.listdir(tmp_path)), len(set(group.pids()))) == (["0", "1", "2"], 3)


@pytest.mark.parametrize(
    ("failure", "error", "text"),
    [
        (lambda: {}["x" * 100_000], ProcessRaisedException, r"process 1 raised(.|\n)*KeyError"),
        (lambda: os._exit(3), ProcessExitedException, "process 1 terminated with exit code 3"),
        (lambda: signal.raise_signal(signal.SIGKILL), ProcessExitedException, "signal SIGKILL"),
    ],
)
def test_a_failure_is_raised_and_ends_the_other_processes(failure, error, text):
    before = multiprocessing.active_children()
    with pytest.raises(error, match=text) as caught:
        spawn(lambda index: failure() if index else time.sleep(600), nprocs=2, start_method="fork")
    assert caught.value.error_index == 1
    assert set(multiprocessing.active_children()) <= set(before)
