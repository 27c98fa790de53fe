"""The data sets that have names, here and in other packages."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from .drifts import DRIFTS, synthetic
from .files import Folder
from .frames import PUBLIC_TABLES, public_table
from .gas_sensors import gas
from .images import caltran, portraits
from .mnist import gradual_mnist, mnist_pixels, rotated_mnist, swirled_mnist
from .plugins import find_plugin, plugin_names
from .stream import Stream
from .toys import digits, moons

ENTRY_POINTS = "cdot.datasets"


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


def get_dataset(name: str) -> Dataset:
    """Find a data set by its name, or by `module:attribute`."""
    return as_dataset(BUILT_IN.get(name) or find_plugin(name, ENTRY_POINTS, "data set", names()))


def as_dataset(given: Dataset | Stream) -> Dataset:
    """A ready stream becomes a data set that is the same for every seed."""
    if isinstance(given, Stream):
        return Dataset(lambda random_state: given)
    if not isinstance(given, Dataset):
        raise ValueError(f"A data set is a Dataset or a Stream, not a {type(given).__name__}.")
    return given


def load(name: str, random_state: int | None = 0, folder: Folder = None) -> Stream:
    """Build the stream of that name. `folder` holds the files, and defaults to CDOT_DATA."""
    return replace(get_dataset(name).load(random_state, folder), name=name)
