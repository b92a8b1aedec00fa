"""States that earlier releases stored, and states taken while a program also looks at the loader in other ways."""

import copy
import pickle

import pytest
from utils.stored_loaders import CASES, ITEMS, make, stored

import dyngraph as dg
from dyngraph.utils.data import DataLoader

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def listed(batches):
    return [batch.tolist() for batch in batches]


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.slow
def test_a_state_of_version_1_resumes_with_its_own_order_and_can_be_stored_again(case):
    run, loader, twin = stored()[str(case)], make(*case), make(*case)
    loader.load_state_dict(run["loader"])
    dg.set_rng_state(run["rng"])
    epoch = iter(loader)
    first, state, rng = next(epoch).tolist(), loader.state_dict(), dg.get_rng_state()
    assert [first, *listed(epoch)] == run["rest"]
    assert (run["loader"]["version"], state["version"]) == (1, 2)
    twin.load_state_dict(state)
    dg.set_rng_state(rng)
    assert listed(twin) == run["rest"][1:]


def test_the_former_shuffles_serve_only_the_resumed_epoch():
    def order():
        return dg.randperm(20, generator=dg.Generator()).tolist()

    case, expected = ("shuffle", 0, True), order()
    loader, twin = make(*case), make(*case)
    loader.load_state_dict(stored()[str(case)]["loader"])
    assert [order() for _ in loader] == [expected] * 8
    twin.generator.set_state(loader.generator.get_state())
    assert listed(loader) == listed(twin)


def test_pickled_loaders_and_generator_states_of_8471a21_go_on():
    runs = stored()
    assert listed(pickle.loads(runs["pickle that resumes"])) == runs[str(("shuffle", 0, True))]["rest"]
    loader = DataLoader(ITEMS, 2, True)
    loader.load_state_dict(pickle.loads(runs["pickle"]["loader"]).state_dict())
    assert listed(loader) == runs["pickle"]["rest"]
    dg.set_rng_state(runs["generator"]["state"])
    assert dg.rand(3).equal(runs["generator"]["rand"])
    dg.randperm(9)
    assert dg.randn(3).equal(runs["generator"]["randn"])


def shuffled(workers=0):
    return make("shuffle", workers, True)


def rest_after(loader):
    twin = shuffled()
    twin.load_state_dict(loader.state_dict())
    return listed(twin)


def peek(loader):
    next(iter(loader))


def bare(loader):
    iter(loader)


def kept_bare(loader):
    return iter(loader)


def kept_peek(loader):
    batches = iter(loader)
    next(batches)
    return batches


def loop_peek(loader):
    for _ in loader:
        break


def evaluate(loader):
    assert len(list(loader)) == 10


PEEKS = [peek, bare, kept_bare, kept_peek, loop_peek]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("stray", [*PEEKS, evaluate])
@pytest.mark.slow
def test_another_pass_inside_the_loop_leaves_the_state_to_the_loop(stray, workers):
    loader, seen, rests, kept = shuffled(workers), [], {}, []
    for step, batch in enumerate(loader, 1):
        seen.append(batch.tolist())
        if step in (1, 4):
            kept += [stray(loader), stray(loader)]
            rests[step] = rest_after(loader)
    assert rests == {1: seen[1:], 4: seen[4:]}
    assert rest_after(loader) == listed(loader)


@pytest.mark.parametrize("stray", [*PEEKS, evaluate])
def test_another_pass_leaves_the_state_to_an_iterator_that_is_under_way(stray):
    loader = shuffled()
    epoch = iter(loader)
    next(epoch), next(epoch)
    _kept = stray(loader)
    assert rest_after(loader) == listed(epoch)


@pytest.mark.parametrize("stray", [peek, bare])
def test_a_peek_between_epochs_costs_no_batch(stray):
    loader = shuffled()
    for _ in range(2):
        stray(loader)
        assert rest_after(loader) == listed(loader)


@pytest.mark.parametrize("stray", [peek, bare, loop_peek, evaluate])
@pytest.mark.parametrize("steps", [1, 3])
def test_a_loop_that_was_left_keeps_its_place(steps, stray):
    loader = shuffled()
    for step, _ in enumerate(loader, 1):
        if step == steps:
            stray(loader)
            break
    peek(loader)
    assert rest_after(loader) == listed(shuffled())[steps:]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("stray", PEEKS)
@pytest.mark.slow
def test_a_peek_after_loading_does_not_use_up_the_stored_position(stray, workers):
    loader, twin = shuffled(), shuffled(workers)
    epoch = iter(loader)
    next(epoch), next(epoch)
    twin.load_state_dict(loader.state_dict())
    _kept = stray(twin)
    rest = listed(epoch)
    assert listed(copy.deepcopy(twin)) == listed(twin) == rest
    assert listed(twin) == listed(loader)


def test_only_one_pass_resumes():
    loader, twin = shuffled(), shuffled()
    epoch = iter(loader)
    for _ in range(9):
        next(epoch)
    twin.load_state_dict(loader.state_dict())
    for _ in twin:
        evaluate(twin)
    twin.load_state_dict(loader.state_dict())
    _kept = kept_peek(twin)
    evaluate(twin)


def test_iterators_that_are_replaced_or_left_behind_give_way():
    loader = shuffled()
    for _ in range(5):
        epoch = iter(loader)
        first = next(epoch).tolist()
        assert [first, *rest_after(loader)] == [first, *listed(next(epoch) for _ in range(9))]
    assert len(loader._passes.recent) == 1
    evaluate(loader), evaluate(loader)
    assert loader.state_dict()["epoch"] is None


def progress(batches):
    for batch in batches:  # noqa: UP028
        yield batch


def test_a_look_through_a_generator_is_not_the_training_loop():
    loader, twin = (DataLoader(list(range(8)), 2) for _ in range(2))
    for step, _ in enumerate(progress(loader)):
        if step == 1:
            next(kept := progress(loader))
            twin.load_state_dict(loader.state_dict())
    next(kept := progress(twin))
    assert [batch.tolist() for batch in twin] == [[4, 5], [6, 7]]
    kept.close()
    next(progress(loader))
    assert loader.state_dict()["epoch"] is None


def test_a_look_after_the_first_step_of_an_iterator_moves_nothing():
    loader, twin = (DataLoader(list(range(8)), 2, shuffle=True) for _ in range(2))
    next(training := progress(loader))
    next(look := enumerate(loader))
    del look
    twin.load_state_dict(loader.state_dict())
    assert [batch.tolist() for batch in twin] == [batch.tolist() for batch in training]
