import copy
import pickle
import weakref
from collections import OrderedDict
from pathlib import Path

import pytest

import dyngraph as dg
from dyngraph.utils.hooks import RemovableHandle


def test_tensors_modules_and_optimizers_give_one_kind_of_handle():
    layer, seen = dg.nn.Linear(1, 1), []
    optimizer = dg.optim.SGD(layer.parameters(), 0.1)
    registrations = [
        layer.register_forward_hook,
        layer.weight.register_hook,
        layer.weight.register_post_accumulate_grad_hook,
        optimizer.register_step_post_hook,
    ]
    handles = [register(lambda *_, n=n: seen.append(n)) for n, register in enumerate(registrations)]
    assert {type(handle) for handle in handles} == {RemovableHandle} and len({handle.id for handle in handles}) == 4
    for count, handle in enumerate(handles, 1):
        handle.remove()
        handle.remove()
        seen.clear()
        layer(dg.ones(1)).backward()
        optimizer.step()
        assert seen == list(range(count, 4))


def test_a_program_can_keep_hooks_of_its_own():
    hooks, options = OrderedDict(), OrderedDict()
    kept, handle = RemovableHandle(hooks), RemovableHandle(hooks, extra_dict=options)
    with handle:
        hooks[kept.id], hooks[handle.id], options[handle.id] = abs, print, True
    assert (hooks, options) == ({kept.id: abs}, {})
    twin, twins_handle = pickle.loads(pickle.dumps((hooks, kept)))
    twins_handle.remove()
    assert (twin, hooks) == ({}, {kept.id: abs})


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_the_copy_of_a_handle_belongs_to_the_copy_of_its_module(duplicate):
    layer = dg.nn.Identity()
    layer.handle = layer.register_forward_hook(max)
    handle, twin = duplicate((layer.handle, layer))
    assert handle is twin.handle and dict(twin._forward_hooks) == {handle.id: max}
    handle.remove()
    assert (len(twin._forward_hooks), len(layer._forward_hooks)) == (0, 1)
    duplicate(handle).remove()


def test_a_handle_does_not_keep_its_module_alive():
    layer = dg.nn.Identity()
    handle, reference = layer.register_forward_hook(max), weakref.ref(layer)
    del layer
    assert reference() is None
    handle.remove()


def test_the_handles_that_an_older_release_pickled_still_work():
    """A layer that holds its hook's handle; and the handles of a removed hook, of a tensor and of an optimizer."""
    layer, others = pickle.loads((Path(__file__).parent / "fixtures" / "handles_8471a21.pickle").read_bytes())
    for handle in others:
        assert type(handle) is RemovableHandle
        handle.remove()
    assert dict(layer._forward_hooks) == {layer.handle.id: max}
    layer.handle.remove()
    assert not layer._forward_hooks
