"""The gas sensor array drift data of Vergara et al. (2012)."""

import io
import re
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
from sklearn.datasets import load_svmlight_file

from .files import DataError, Folder, data_folder, download, reading
from .stream import Stream, from_batches

URL = "https://archive.ics.uci.edu/static/public/224/gas+sensor+array+drift+dataset.zip"
N_FEATURES = 128
BATCH_FILES = {number: f"batch{number}.dat" for number in range(1, 11)}


def gas(folder: Folder = None, *, random_state: int | None = 0) -> Stream:
    """Six gases, read by 16 ageing sensors over 36 months. The first batch is labelled.

    Reads the `batch<N>.dat` files of UCI data set 224 or 270 from `gas-drift/Dataset/`,
    `gas-drift/` or `folder` itself, and downloads set 224 where there are none. The protocol
    lists the batches that were found.
    """
    root = data_folder(folder)
    home = root / "gas-drift"
    files = _find(home / "Dataset") or _find(home) or _find(root) or _find(_fetch(home))
    if len(files) < 2:
        raise DataError(f"Fewer than two batches were found. Unpack {URL} in {home}.")
    batches = ((f"batch {number}", *_read_batch(path)) for number, path in files.items())
    return from_batches(
        "gas", batches, protocol={"batches": list(files)}, random_state=random_state
    )


def _find(folder: Path) -> dict[int, Path]:
    return {n: folder / name for n, name in BATCH_FILES.items() if (folder / name).is_file()}


def _fetch(home: Path) -> Path:
    archive = home / URL.rpartition("/")[2]
    download(URL, archive)
    # Unpacked aside and then moved, so that an interruption never leaves half of the batches.
    with reading(archive, URL), tempfile.TemporaryDirectory(dir=home) as scratch:
        with zipfile.ZipFile(archive) as packed:
            packed.extractall(scratch, [f"Dataset/{name}" for name in BATCH_FILES.values()])
        with suppress(OSError):  # a parallel run was there first
            Path(scratch, "Dataset").rename(home / "Dataset")
    return home / "Dataset"


def _read_batch(path: Path) -> tuple[np.ndarray, np.ndarray]:
    with reading(path, URL):
        text = path.read_text(encoding="utf-8-sig")
        # Set 270 starts each line with "label;concentration".
        svmlight = re.sub(r"^(\d+);\S+", r"\1", text, flags=re.MULTILINE)
        X, y = load_svmlight_file(
            io.BytesIO(svmlight.encode()), n_features=N_FEATURES, zero_based=False
        )
        n_lines = sum(bool(line.strip()) for line in text.splitlines())
        if not n_lines or np.isfinite(X.data).sum() != n_lines * N_FEATURES:
            raise ValueError(f"it is empty, or a line lacks some of its {N_FEATURES} numbers")
    return X.toarray(), y.astype(np.int64)
