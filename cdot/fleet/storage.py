"""A fleet's file: a zip archive of `fleet.json`, the shared source and each device's model.

The models are as `packing` leaves them: arrays and JSON, with no pickle. A device's entry is named
by its position in the header, and never by its name. Files of every format must open in every
later release: to change what is saved, raise FORMAT and convert the older ones.
"""

import json
import os
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any
from zipfile import ZipFile, ZipInfo

import numpy as np

from ..files import check_format, parsing, replacing
from ..tracking import CDOT, Settings
from ..tracking.storage import CODE, FLEET_HEADER, check_code, first_entry_is
from .status import DeviceStatus
from .tracks import Tracks

FORMAT = 1
HEADER, SOURCE = FLEET_HEADER, "source"


def holds_a_fleet(path: str | os.PathLike) -> bool:
    return _starts_with_entry(path, HEADER)


def _starts_with_entry(path: str | os.PathLike, name: str) -> bool:
    with suppress(FileNotFoundError), Path(path).open("rb") as file:
        return first_entry_is(file, name)
    return False


def write(path: str | os.PathLike, tracks: Tracks) -> None:
    names = sorted(tracks.statuses)
    parameters = tracks.template.get_params(deep=False)
    header = {
        "cdot_fleet_format": FORMAT,
        "by": tracks.by,
        "code": [name for name in CODE if parameters.pop(name) is not None],
        "parameters": parameters,
        "options": tracks.options,
        "source_classes": tracks.source_classes,
        "devices": [[name, asdict(tracks.statuses[name])] for name in names],
    }
    with replacing(path) as file, ZipFile(file, "w") as archive:
        archive.writestr(ZipInfo(HEADER), json.dumps(header, default=_plain))
        if tracks.source is not None:
            archive.writestr(ZipInfo(SOURCE), tracks.source)
        for position, name in enumerate(names):
            archive.writestr(ZipInfo(f"devices/{position}"), tracks.saved.get(name) or b"")


def read(path: str | os.PathLike, classifier: Any = None, transformer: Any = None) -> Tracks:
    code = {"classifier": classifier, "transformer": transformer}
    if _starts_with_entry(path, "header.npy"):
        raise ValueError(f"{path} holds one model, and cannot become a fleet. Use another file.")
    with Path(path).open("rb") as file, parsing(path, "saved fleet"):
        archive = ZipFile(file)
        header = json.loads(archive.read(HEADER))
        check_format(path, header["cdot_fleet_format"], FORMAT)
        tracks = _restored(archive, header, code)
    check_code(path, header["code"], code)
    return tracks


def _restored(archive: ZipFile, header: dict[str, Any], code: dict[str, Any]) -> Tracks:
    parameters = header["parameters"]
    if parameters["settings"] is not None:
        saved = parameters["settings"].items()
        parameters["settings"] = Settings(**{k: _frozen(value) for k, value in saved})
    source = archive.read(SOURCE) if header["source_classes"] else None
    template = CDOT(**parameters, **code)
    tracks = Tracks(header["by"], template, source, header["source_classes"], header["options"])
    for position, (name, status) in enumerate(header["devices"]):
        tracks.statuses[name] = DeviceStatus(**status)
        tracks.saved[name] = archive.read(f"devices/{position}")
    return tracks


def _frozen(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


def _plain(value: Any) -> Any:
    """What JSON has no form for. A generator of random numbers is not kept, as in `CDOT.save`."""
    if isinstance(value, Settings):
        return asdict(value)
    if isinstance(value, np.random.RandomState):
        return None
    if isinstance(value, np.generic):
        return value.item()
    return list(value) if np.iterable(value) else str(value)
