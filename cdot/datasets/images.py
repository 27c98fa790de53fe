"""Streams from folders of image files: Portraits, Caltran, or your own."""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageFile
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from .files import DataError, Folder, data_folder, reading
from .periods import Period, split_periods
from .stream import Stream, from_batches
from .thumbnails import Thumbnail, as_bytes, thumbnail

PORTRAITS_FOLDER = "faces_aligned_small_mirrored_co_aligned_cropped_cleaned"
PORTRAITS_URL = f"https://www.dropbox.com/s/ubjjoo0b2wz4vgz/{PORTRAITS_FOLDER}.tar.gz?dl=1"
CALTRAN_URL = "http://cma.berkeleyvision.org/"
CALTRAN_WINDOW = pd.Timedelta(hours=7.5)
# HEIC needs a plug-in for Pillow. Without one such a photo is refused, and never passed over.
IMAGE_SUFFIX = re.compile(r"\.(avif|bmp|gif|hei[cf]|jfif|jpe?g|p[gp]m|png|tiff?|webp)", re.I)


def portraits(
    folder: Folder = None,
    *,
    size: int = 32,
    colour: bool = False,
    domain_size: int = 1000,
    n_warmup: int = 18,
    n_online: int = 18,
    random_state: int | None = 0,
) -> Stream:
    """Yearbook portraits (Ginosar et al. 2015) in order of year, under the PCAda paper's split.

    The label is 0 for the folder F and 1 for M. Images past the last domain are not used.
    """
    root = data_folder(folder) / "portraits"
    home = root if (root / "F").is_dir() else root / PORTRAITS_FOLDER
    origin = f"the archive {PORTRAITS_URL}"
    files: list[Path] = []
    for subfolder in (home / "F", home / "M"):
        with reading(subfolder, origin):
            files += subfolder.glob("[0-9][0-9][0-9][0-9]_*.png")
    files.sort(key=lambda file: (file.name, file.parent.name))
    needed = domain_size * (1 + n_warmup + n_online)
    if len(files) < needed:
        raise DataError(f"{home} has {len(files)} portraits of {needed} needed. Unpack {origin}.")
    periods = [
        Period(f"{files[rows[0]].name[:4]}-{files[rows[-1]].name[:4]}", rows)
        for rows in np.arange(needed).reshape(-1, domain_size)
    ]
    labels = np.array([file.parent.name == "M" for file in files], dtype=np.int64)
    reader = ImageReader(size, colour, origin)
    return reader.stream("portraits", files, labels, periods, n_warmup, random_state)


def caltran(
    folder: Folder = None,
    *,
    size: int = 64,
    colour: bool = True,
    n_warmup: int = 18,
    random_state: int | None = 0,
) -> Stream:
    """A traffic camera (Hoffman et al. 2014) in windows of 7.5 hours, as in the PCAda paper."""
    home = data_folder(folder) / "caltran"
    index = home / "caltran_dataset_labels.mat"
    with reading(index, CALTRAN_URL):
        try:
            contents = loadmat(index, squeeze_me=True)
        except (MatReadError, IndexError) as error:
            raise ValueError(error) from error
        names, labels = pd.Series(contents["names"]), contents["labels"].astype(np.int64)
        times = pd.to_datetime(names, format="%Y-%m-%d-%H-%M")
    windows = split_periods((times - times.min()) // CALTRAN_WINDOW)
    periods = [Period(f"{times[rows[0]]:%Y-%m-%d %H:%M}", rows) for _, rows in windows]
    files = [home / f"{name}.jpg" for name in names]
    reader = ImageReader(size, colour, CALTRAN_URL, allow_truncated=True)
    return reader.stream("caltran", files, labels, periods, n_warmup, random_state)


def from_image_folder(
    folder: str | Path,
    *,
    size: int = 64,
    colour: bool = True,
    time_format: str | None = None,
    n_warmup: int = 0,
    random_state: int | None = 0,
) -> Stream:
    """Read `folder/<period>/<class>/<image>`. The earliest period is the source.

    Periods are named by dates, by numbers, or by one word and a number, such as "week 12".
    """
    home = Path(folder).expanduser()
    files = _image_files(home)
    folders = pd.Series([file.parent.parent.name for file in files], name="period folder")
    periods = [
        Period(folders[rows[0]], rows)
        for _, rows in split_periods(folders, time_format=time_format)
    ]
    labels = np.array([file.parent.name for file in files])
    reader = ImageReader(size, colour, "your originals")
    return reader.stream(home.resolve().name, files, labels, periods, n_warmup, random_state)


def _image_files(home: Path) -> list[Path]:
    layout, files = home / "<period>" / "<class>" / "<image>", []
    for parent, _, names in os.walk(home, followlinks=True):
        for file in (Path(parent, name) for name in names):
            parts = file.relative_to(home).parts
            is_hidden = any(part.startswith((".", "__MACOSX")) for part in parts)
            if IMAGE_SUFFIX.fullmatch(file.suffix) and not is_hidden:
                if len(parts) != 3:
                    raise DataError(f"{file} is not at {layout}.")
                files.append(file)
    if not files:
        raise DataError(f"No image was found at {layout}.")
    return sorted(files)


@dataclass(frozen=True)
class ImageReader:
    """Reads files as uint8 squares: `(n, size, size)`, or `(n, 3, size, size)` in colour."""

    size: int
    colour: bool
    origin: str
    allow_truncated: bool = False

    def stream(
        self,
        name: str,
        files: Sequence[Path],
        labels: np.ndarray,
        periods: Sequence[Period],
        n_warmup: int,
        random_state: int | None,
    ) -> Stream:
        used = np.concatenate([rows for _, rows in periods])
        images = dict(zip(used, self.read_all([files[row] for row in used]), strict=True))
        batches = (
            (title, np.stack([images.pop(row) for row in rows]), labels[rows])
            for title, rows in periods
        )
        protocol = {"size": self.size, "colour": self.colour}
        return from_batches(
            name, batches, n_warmup=n_warmup, protocol=protocol, random_state=random_state
        )

    def read_all(self, files: Sequence[Path]) -> list[np.ndarray]:
        # Pillow has only this global switch for files that are cut short.
        before, ImageFile.LOAD_TRUNCATED_IMAGES = (
            ImageFile.LOAD_TRUNCATED_IMAGES,
            self.allow_truncated,
        )
        try:
            with ThreadPoolExecutor() as pool:
                images = as_bytes(list(pool.map(self.read, files)), files)
        finally:
            ImageFile.LOAD_TRUNCATED_IMAGES = before
        if not self.colour:
            return images
        return [
            np.broadcast_to(np.atleast_3d(x), (*x.shape[:2], 3)).transpose(2, 0, 1) for x in images
        ]

    def read(self, file: Path) -> Thumbnail:
        try:
            with reading(file, self.origin), Image.open(file) as stored:
                return thumbnail(stored, "RGB" if self.colour else "L", self.size)
        except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
            raise DataError(
                f"{file} is too large to open safely. Shrink it or, if you trust it, raise "
                f"PIL.Image.MAX_IMAGE_PIXELS. Cause: {error}"
            ) from error
