"""`save` and `load`."""

import operator
import pickle
from contextlib import closing
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .._core import Tensor
from .allowlist import get_safe_globals
from .container import Reader, write
from .formats import is_json, is_pytorch
from .json_text import from_json, to_json
from .locations import MapLocation, Mover, mover
from .shards import Index
from .storages import LAYOUT, check_rank, pack, read_layout, view
from .streams import FileLike, Source

if TYPE_CHECKING:
    from .pickling import Unpickling

CONTENT = "dyngraph.content"
# A longer tree becomes an entry, so that a long list of numbers cannot overflow the header.
MAX_INLINE_TREE = 1 << 20


def save(
    obj: object,
    f: FileLike,
    pickle_module: Any = None,
    pickle_protocol: int = 2,
    _use_new_zipfile_serialization: bool | None = None,
    _disable_byteorder_record: bool = False,
    *,
    format: Literal["safetensors", "pytorch"] | None = None,
) -> None:
    """Write an object to a path, or to a binary file object from where it stands.

    In a safetensors file, tensors, NumPy values and Python's plain values and containers are stored as data. Anything
    else is pickled, by `pickle_module` if it is given, and then needs `load(..., weights_only=False)`.

    With `format="pytorch"` the file is one that `torch.load` opens. `_use_new_zipfile_serialization` asks for that too,
    and if False for the format before PyTorch 1.6. The protocol and the byte-order record concern only these formats.

    A path holds the old file until the new one is whole and on disk.
    """
    if format not in (None, "safetensors", "pytorch"):
        raise ValueError(f"save: format must be 'safetensors' or 'pytorch', got {format!r}")
    if operator.index(pickle_protocol) > pickle.HIGHEST_PROTOCOL:
        raise ValueError(f"save: pickle_protocol must be at most {pickle.HIGHEST_PROTOCOL}, got {pickle_protocol}")
    module = _pickle_module("save", pickle_module, "Pickler")
    if format == "pytorch" or (format is None and _use_new_zipfile_serialization is not None):
        from .pytorch_writer import save_pytorch

        # PyTorch cannot read its own files of the first two protocols.
        protocol = pickle.HIGHEST_PROTOCOL if pickle_protocol < 0 else max(pickle_protocol, 2)
        zipped = _use_new_zipfile_serialization is None or bool(_use_new_zipfile_serialization)
        save_pytorch(obj, f, module, protocol, zipped, not _disable_byteorder_record)
    else:
        _save_safetensors(obj, f, module)


def _pickle_module(op: str, module: Any, needed: str) -> Any:
    if module is not None and not isinstance(getattr(module, needed, None), type):
        raise TypeError(f"{op}: pickle_module must have a class {needed}, as pickle does; got {module!r}")
    return module or pickle


def _save_safetensors(obj: object, f: FileLike, pickle_module: Any) -> None:
    from .pickling import dumps
    from .structure import Encoder

    encoder = Encoder()
    tree = encoder.encode(obj)
    if encoder.other_classes:
        encoder.payloads.clear()
        pickled = dumps(obj, encoder, pickle_module)
        content = {"pickle": encoder.add_data(":pickle", pickled), "classes": list(encoder.other_classes)}
    elif len(text := to_json(tree)) > MAX_INLINE_TREE:
        content = {"tree_entry": encoder.add_data(":tree", text.encode())}
    else:
        content = {"tree": tree}
    payloads, layout = pack(encoder.tensors, encoder.new_name)
    write("save", f, payloads | encoder.payloads, {LAYOUT: layout, CONTENT: to_json(content)})


def load(
    f: FileLike,
    map_location: MapLocation = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """Read what `save` wrote, any safetensors file as a dict of tensors, or what `torch.save` wrote.

    The index of a sharded model, such as `model.safetensors.index.json`, gives one dict of all its shards' tensors.

    Tensors return to the device that they were saved from, or to the CPU if it is missing. `map_location` overrides
    that: a device, a dict from saved to wanted devices, or a function `(storage, saved_device)` that gets a flat tensor
    on the CPU and returns it moved, or None for the default.

    Unless `weights_only` is False, the file can run no code but that of `safe_globals`. A damaged file raises a
    RuntimeError that names it.

    `pickle_module` finds the classes of a trusted file. `encoding`, `errors` and `fix_imports` go to the unpickler.
    `mmap` is a hint: every byte is read, to check it.
    """
    from .pickling import Unpickling

    if weights_only is not None and not isinstance(weights_only, bool):
        raise TypeError(f"load: weights_only must be True or False, got {weights_only!r}")
    if weights_only and pickle_module is not None:
        raise RuntimeError("load: a pickle_module can run any code, so it cannot go with weights_only=True")
    if unknown := pickle_load_args.keys() - {"encoding", "errors", "fix_imports"} if pickle_module is None else ():
        raise TypeError(f"load: got an unexpected keyword argument {min(unknown)!r}")
    module = _pickle_module("load", pickle_module, "Unpickler")
    move, options = mover(map_location), Unpickling(weights_only is False, module, pickle_load_args)
    with closing(Source("load", f)) as source:
        opening = source.read(8)
        if is_json(opening):
            return _load_shards(Index(source, opening), move, options)
        return _load_file(source, opening, move, options)


def _load_shards(index: Index, move: Mover, options: "Unpickling") -> dict[str, Tensor]:
    tensors = {}
    for path, names in index.by_shard().items():
        with closing(Source("load", path)) as source:
            shard = _load_file(source, source.read(8), move, options)
        for name in names:
            if not isinstance(shard, dict) or name not in shard:
                raise index.lacking(name)
            tensors[name] = shard[name]
    return {name: tensors[name] for name in index.paths}


def _load_file(source: Source, opening: bytes, move: Mover, options: "Unpickling") -> Any:
    from .pickling import loads, loads_listed
    from .structure import Decoder

    if is_pytorch(opening):
        from .pytorch import load_pytorch

        return load_pytorch(source, opening, move, options)
    reader = Reader(source, opening)
    if not reader.is_ours or CONTENT not in reader.metadata:
        return _read_entries(reader, move)[0]
    with source.parsing("structure"):
        content = dict(from_json(reader.metadata[CONTENT]))
        if "pickle" in content and not options.trusted and not get_safe_globals():
            raise pickle.UnpicklingError(
                f"load: {source.name} holds pickled objects ({', '.join(content['classes'])}), and unpickling can "
                "run any code; pass weights_only=False if you trust the file"
            )
    tensors, data = _read_entries(reader, move)
    # NumPy raises a SystemError for a character beyond Unicode.
    with source.parsing("structure", RuntimeError, SystemError):
        if "pickle" not in content:
            tree = content["tree"] if "tree" in content else from_json(data.pop(content["tree_entry"]).tobytes())
            return Decoder(tensors, data).decode(tree)
        pickled = data.pop(content["pickle"]).tobytes()
    return loads(pickled, tensors, options) if options.trusted else loads_listed(source, pickled, tensors)


def _read_entries(reader: Reader, move: Mover) -> tuple[dict[str, Tensor], dict[str, np.ndarray]]:
    """The tensors, and the bytes of all other entries, in one pass. Each storage moves as soon as it is full."""
    storages, windows = read_layout(reader)
    for name in reader.entries:
        reader.dtype(name)  # Refuse now, rather than after gigabytes.
    for name, (_, window) in windows.items():
        check_rank(reader, name, window)
    owners = {name: index for index, storage in enumerate(storages) for name in storage.pieces}
    missing = [len(storage.pieces) for storage in storages]
    memories = {index: storage.allocate(reader) for index, storage in enumerate(storages) if not storage.pieces}
    data = {}
    for name in reader.entries:
        if name not in owners:
            data[name] = reader.read_bytes(name)
            continue
        index = owners[name]
        storage = storages[index]
        if index not in memories:
            memories[index] = storage.allocate(reader)
        storage.fill(reader, memories[index], name)
        missing[index] -= 1
        if not missing[index]:
            memories[index] = move(memories[index], storage.device)
    return {name: view(reader, memories[index], window) for name, (index, window) in windows.items()}, data
