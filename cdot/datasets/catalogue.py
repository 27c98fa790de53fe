"""The data sets that have names, here and in other packages."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from .drifts import DRIFTS, synthetic
from .files import Folder
from .frames import PUBLIC_TABLES, public_table
from .gas_sensors import gas
from .images import caltran, portraits
from .mnist import gradual_mnist, mnist_pixels, rotated_mnist, swirled_mnist
from .npz import from_npz
from .plugins import find_plugin, plugin_names
from .stream import Stream
from .toys import digits, moons

ENTRY_POINTS = "cdot.datasets"

NameOrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Dataset:
    """A recipe: `build(random_state=...)` returns a stream, given `folder=` if it `reads_files`."""

    build: Callable[..., Stream]
    summary: str = ""
    reads_files: bool = False

    def load(self, random_state: int | None = 0, folder: Folder = None) -> Stream:
        location = {"folder": folder} if self.reads_files else {}
        return self.build(random_state=random_state, **location)


def _mnist_family(variant: str) -> dict[str, Dataset]:
    protocols: dict[str, tuple[Callable[..., Stream], str]] = {
        f"rotated-{variant}": (rotated_mnist, "images: warm-up at 0-57°, online at 120-174°"),
        f"swirled-{variant}": (swirled_mnist, "images: the same, with a twist for the turn"),
        f"gradual-{variant}": (gradual_mnist, "images: a steady turn to 60°, scored at the end"),
        f"{variant}-pixels": (mnist_pixels, "196 pooled pixels, turning 5° a step to 60°"),
    }
    return {
        name: Dataset(partial(build, variant=variant), summary, reads_files=True)
        for name, (build, summary) in protocols.items()
    }


BUILT_IN = {
    "moons": Dataset(moons, "two moons, turning 18° a step to 180°"),
    "moons-long": Dataset(
        partial(moons, n_steps=20, random_counts=True), "a full turn, with random class counts"
    ),
    "digits": Dataset(digits, "8 × 8 handwritten digits, turning 5° a step to 60°"),
    **{name: Dataset(partial(synthetic, name), "three Gaussian classes") for name in DRIFTS},
    "gas": Dataset(gas, "128 features of ageing gas sensors, over 36 months", reads_files=True),
    **{
        name: Dataset(partial(public_table, name), f"streams/{table.file}.csv", reads_files=True)
        for name, table in PUBLIC_TABLES.items()
    },
    **_mnist_family("mnist"),
    **_mnist_family("fashion-mnist"),
    "portraits": Dataset(portraits, "images: a century of yearbook portraits", reads_files=True),
    "caltran": Dataset(caltran, "images: a traffic camera, day and night", reads_files=True),
}


def names() -> list[str]:
    """The built-in names, then those that installed packages add."""
    return plugin_names(ENTRY_POINTS, BUILT_IN)


def get_dataset(name: NameOrPath) -> Dataset:
    """Find a data set by its name, by `module:attribute`, or by the path of an .npz file."""
    if _is_npz(name):
        # Absolute, since a worker may have another working folder.
        return Dataset(partial(from_npz, Path(name).expanduser().absolute()))
    if _is_folder(name):
        raise ValueError(f"{name} is a folder. Name one of the .npz files in it.")
    name = os.fspath(name)
    return as_dataset(BUILT_IN.get(name) or find_plugin(name, ENTRY_POINTS, "data set", names()))


def by_title(given: Iterable[NameOrPath]) -> dict[str, NameOrPath]:
    """Each data set under the name that results give it. A folder stands for its .npz files."""
    found: dict[str, NameOrPath] = {}
    for entry in given:
        for name in _npz_files(entry) if _is_folder(entry) else [entry]:
            other = found.setdefault(_title(name), name)
            if Path(other).expanduser().resolve() != Path(name).expanduser().resolve():
                raise ValueError(f"{other} and {name} would have the same name in the results.")
    return found


def _is_npz(name: NameOrPath) -> bool:
    return Path(name).suffix.lower() == ".npz"


def _is_folder(name: NameOrPath) -> bool:
    """A data set's name comes before a folder that happens to have it."""
    return bool(name) and Path(name).expanduser().is_dir() and name not in names()


def _npz_files(folder: NameOrPath) -> list[Path]:
    files = sorted(filter(_is_npz, Path(folder).expanduser().glob("[!.]*")))
    if not files:
        raise ValueError(f"The folder {folder} has no .npz file.")
    return files


def _title(name: NameOrPath) -> str:
    return Path(name).name if _is_npz(name) else os.fspath(name)


def as_dataset(given: Dataset | Stream) -> Dataset:
    """A ready stream becomes a data set that is the same for every seed."""
    if isinstance(given, Stream):
        return Dataset(lambda random_state: given)
    if not isinstance(given, Dataset):
        raise ValueError(f"A data set must be a Dataset or a Stream, not a {type(given).__name__}.")
    return given


def load(name: NameOrPath, random_state: int | None = 0, folder: Folder = None) -> Stream:
    """Build the stream of that name, or read the .npz file at that path.

    `folder` holds the files of the named data sets, and defaults to CDOT_DATA.
    """
    return replace(get_dataset(name).load(random_state, folder), name=_title(name))
