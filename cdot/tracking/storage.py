"""The saved-state file: a NumPy ``.npz`` archive whose entry ``header`` is JSON.

The header holds the state as a tree. An array stands in it as ``{"array": entry}``, and a record
as ``{"record": name, "fields": ...}`` with a name from RECORDS. Nothing is pickled.

Files of format 1 must open in every later release. To rename or add a field of a record, raise
FORMAT and convert the older trees in `read`.
"""

import json
import os
import zipfile
import zlib
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from ..files import replacing
from .calibration import Calibration
from .experts import Experts
from .health import Health, Signs
from .mixture import Mixture
from .motion import Momentum
from .paper import PaperTrack
from .report import StepReport
from .source import Source
from .space import Space
from .track import Track

FORMAT = 1
RECORDS = {
    record.__name__: record
    for record in (
        Calibration,
        Experts,
        Health,
        Mixture,
        Momentum,
        PaperTrack,
        Signs,
        Source,
        Space,
        StepReport,
        Track,
    )
}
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


def write(path: str | os.PathLike, state: dict[str, Any]) -> None:
    """Replace the file in one move, so that a crash leaves the old one whole."""
    arrays: dict[int, np.ndarray] = {}
    header = json.dumps({"cdot_format": FORMAT, "state": _encode(state, arrays)})
    entries: dict[str, Any] = {str(index): array for index, array in enumerate(arrays.values())}
    with replacing(path) as file:
        np.savez(file, header=np.frombuffer(header.encode(), np.uint8), **entries)


def read(path: str | os.PathLike) -> dict[str, Any]:
    with Path(path).open("rb") as file:
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            header = json.loads(archive["header"].tobytes())
            if (version := header["cdot_format"]) <= FORMAT:
                return _decode(header["state"], archive, {})
        except _DAMAGE as error:
            raise ValueError(
                f"{path} is not a saved cdot model, or it is truncated or damaged ({error})."
            ) from error
    raise ValueError(
        f"{path} was saved in format {version} by a newer cdot. This one reads up to format "
        f"{FORMAT}: upgrade it."
    )


def _encode(value: Any, arrays: dict[int, np.ndarray]) -> Any:
    """An array that two records share is stored once."""
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return {"objects": value.tolist()}
        arrays.setdefault(id(value), value)
        return {"array": str(list(arrays).index(id(value)))}
    if type(value) in RECORDS.values():
        content = {
            field.name: _encode(getattr(value, field.name), arrays) for field in fields(value)
        }
        return {"record": type(value).__name__, "fields": content}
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
        case {"record": name, "fields": content}:
            return RECORDS[name](**_decode({"dict": content}, archive, arrays))
        case {"dict": dict(content)}:
            return {name: _decode(item, archive, arrays) for name, item in content.items()}
        case {"list": items}:
            return [_decode(item, archive, arrays) for item in items]
        case {"tuple": items}:
            return tuple(_decode(item, archive, arrays) for item in items)
    return tree
