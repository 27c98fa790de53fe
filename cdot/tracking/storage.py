"""The saved-state file: a NumPy ``.npz`` archive whose entry ``header`` is JSON.

The header holds the state as a tree of dicts, lists and tuples, in which an array stands as
``{"array": entry}``. Nothing is pickled. `description` says what the tree holds.

Files of every format must open in every later release. To change what is saved, raise FORMAT and
convert the older trees, as `format_1` and `format_2` do.
"""

import json
import os
from collections.abc import Callable, Collection, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, BinaryIO, TypeGuard, TypeVar

import numpy as np

from ..files import check_format, parsing, replacing

FORMAT = 3
# The parameters that are code, which a file never holds.
CODE = ("classifier", "transformer")
FLEET_HEADER = "fleet.json"
# The offset of the first entry's name in a zip archive.
FIRST_NAME_AT = 30
# A path, or an open binary file.
Place = Any
Restored = TypeVar("Restored")


def write(path: Place, state: dict[str, Any]) -> None:
    """Replace the file atomically, so that a crash leaves the old one whole."""
    arrays: dict[int, np.ndarray] = {}
    header = json.dumps({"cdot_format": FORMAT, "state": _encode(state, arrays)})
    entries: dict[str, Any] = {str(index): array for index, array in enumerate(arrays.values())}
    with replacing(path) if _is_path(path) else nullcontext(path) as file:
        np.savez(file, header=np.frombuffer(header.encode(), np.uint8), **entries)


def read(path: Place, readers: Mapping[int, Callable[[dict], Restored]]) -> Restored:
    """Decode the file's tree, and pass it to the one of `readers` that is for its format."""
    with Path(path).open("rb") if _is_path(path) else nullcontext(path) as file:
        if first_entry_is(file, FLEET_HEADER):
            raise ValueError(f"{path} holds a fleet: open it with cdot.Fleet.load.")
        with parsing(path, "saved cdot model"):
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            header = json.loads(archive["header"].tobytes())
            check_format(path, version := header["cdot_format"], FORMAT)
            return readers[version](_decode(header["state"], archive, {}))


def check_code(path: Place, needed: Collection[str], given: Mapping[str, Any]) -> None:
    """Refuse to load unless the classifier and transformer `given` are just those `needed`."""
    if missing := [name for name in needed if given[name] is None]:
        raise ValueError(
            f"The model in {path} uses your own {' and '.join(missing)}. A saved file holds no "
            f"code, so loading it needs {' and '.join(f'{name}=' for name in missing)}."
        )
    if extra := [name for name in given if given[name] is not None and name not in needed]:
        raise ValueError(
            f"The model in {path} was fitted without a {' or '.join(extra)} of your own. "
            f"Load it without {' and '.join(f'{name}=' for name in extra)}."
        )


def first_entry_is(file: BinaryIO, name: str) -> bool:
    """Whether a zip archive starts with the entry `name`.

    ZipFile cannot tell: it reads from the end, where a truncated fleet has a device's archive.
    """
    start = file.tell()
    found = file.read(FIRST_NAME_AT + len(name))[FIRST_NAME_AT:]
    file.seek(start)
    return found == name.encode()


def _is_path(place: Any) -> TypeGuard[str | os.PathLike]:
    return isinstance(place, str | os.PathLike)


def _encode(value: Any, arrays: dict[int, np.ndarray]) -> Any:
    """An array that stands twice in the tree is stored once."""
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return {"objects": value.tolist()}
        arrays.setdefault(id(value), value)
        return {"array": str(list(arrays).index(id(value)))}
    if isinstance(value, dict):
        return {"dict": {name: _encode(item, arrays) for name, item in value.items()}}
    if isinstance(value, list | tuple):
        return {type(value).__name__: [_encode(item, arrays) for item in value]}
    return value.item() if isinstance(value, np.generic) else value


def _decode(tree: Any, archive: Any, arrays: dict[str, np.ndarray]) -> Any:
    match tree:
        case {"array": entry}:
            if entry not in arrays:
                arrays[entry] = archive[entry]
            return arrays[entry]
        case {"objects": items}:
            return np.array(items, dtype=object)
        # Format 1 also named the class of a record's fields.
        case {"dict": dict(content)} | {"fields": dict(content)}:
            return {name: _decode(item, archive, arrays) for name, item in content.items()}
        case {"list": items}:
            return [_decode(item, archive, arrays) for item in items]
        case {"tuple": items}:
            return tuple(_decode(item, archive, arrays) for item in items)
    return tree
