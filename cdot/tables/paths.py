"""Checks on the files that a command is to write, made before the work so that no time is lost."""

import os
from collections.abc import Iterable, Mapping
from itertools import combinations, product
from pathlib import Path

from .options import STANDARD_STREAM

PAGES = (".html", ".htm")


def check_outputs(inputs: Iterable[Path], outputs: Mapping[str, Path | None]) -> None:
    """`outputs` has each flag's path. Only --out may be standard output."""
    paths = {flag: path for flag, path in outputs.items() if path}
    if paths.get("--out") == STANDARD_STREAM:
        del paths["--out"]
    for (first, one), (second, other) in [
        *product([("the input", path) for path in inputs], paths.items()),
        *combinations(paths.items(), 2),
    ]:
        if _is_same(one, other):
            raise ValueError(f"{second} {other} would overwrite {first}. Give it another name.")
    if (report := paths.get("--report")) and report.suffix.lower() not in PAGES:
        raise ValueError(f"The name of the report must end in .html; {report} does not.")
    for flag, path in paths.items():
        real = Path(os.path.realpath(path))
        if not real.parent.is_dir():
            raise FileNotFoundError(f"There is no folder {real.parent} for {flag}.")
        if os.path.lexists(real) and not real.is_file():
            raise ValueError(f"{flag} {path} is not an ordinary file.")
        if not all(os.access(place, os.W_OK) for place in (real.parent, real) if place.exists()):
            raise PermissionError(f"{flag} {path} cannot be written: it is read-only.")


def _is_same(one: Path, other: Path) -> bool:
    one, other = (Path(os.path.realpath(path)) for path in (one, other))
    if one.exists() and other.exists():
        return one.samefile(other)
    return str(one).casefold() == str(other).casefold()  # as many disks have it
