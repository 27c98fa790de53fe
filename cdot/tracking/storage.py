"""The saved-state file: a NumPy ``.npz`` archive whose entry ``header`` is JSON.

The header holds the state as a tree of dicts, lists and tuples, in which an array stands as
``{"array": entry}``. Nothing is pickled. `description` says what the tree holds.

Files of every format must open in every later release. To change what is saved, raise FORMAT and
convert the older trees, as `format_1` and `format_2` do.
"""

import json
import os
import zipfile
import zlib
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, BinaryIO, TypeGuard, TypeVar

import numpy as np

from ..files import replacing

FORMAT = 3
FLEET_HEADER, FIRST_NAME_AT = "fleet.json", 30
# A path, or an open binary file.
Place = Any
Restored = TypeVar("Restored")
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    NotImplementedError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def write(path: Place, state: dict[str, Any]) -> None:
    """Replace the file in one move, so that a crash leaves the old one whole."""
    arrays: dict[int, np.ndarray] = {}
    header = json.dumps({"cdot_format": FORMAT, "state": _encode(state, arrays)})
    entries: dict[str, Any] = {str(index): array for index, array in enumerate(arrays.values())}
    with replacing(path) if _is_path(path) else nullcontext(path) as file:
        np.savez(file, header=np.frombuffer(header.encode(), np.uint8), **entries)


def read(path: Place, readers: Mapping[int, Callable[[dict], Restored]]) -> Restored:
    """What the reader for the file's format makes of its tree."""
    with Path(path).open("rb") if _is_path(path) else nullcontext(path) as file:
        if first_entry_is(file, FLEET_HEADER):
            raise ValueError(f"{path} holds a fleet: open it with cdot.Fleet.load.")
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            header = json.loads(archive["header"].tobytes())
            if (version := header["cdot_format"]) <= FORMAT:
                return readers[version](_decode(header["state"], archive, {}))
        except _DAMAGE as error:
            raise ValueError(
                f"{path} is not a saved cdot model, or it is truncated or damaged ({error})."
            ) from error
    raise ValueError(
        f"{path} was saved in format {version} by a newer cdot. This one reads up to format "
        f"{FORMAT}: upgrade it."
    )


def first_entry_is(file: BinaryIO, name: str) -> bool:
    """ZipFile reads from the end, where in a truncated fleet it finds the last device's archive."""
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
