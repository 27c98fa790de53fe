import os
from copy import deepcopy
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import joblib
import numpy as np
import pooch
import pytest
from PIL import Image
from scipy.io import savemat

os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(scope="session")
def data_folder():
    """The folder of public data sets. A test that asks for it skips where there is none."""
    folder = os.environ.get("CDOT_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("CDOT_DATA does not name a folder of public data sets")
    return Path(folder)


@pytest.fixture(autouse=True)
def downloads_stay_on_loopback(monkeypatch):
    fetch = pooch.HTTPDownloader.__call__

    def guarded(self, url, *args, **kwargs):
        if urlsplit(url).hostname != "127.0.0.1":
            pytest.fail(f"A test tried to download {url}")
        return fetch(self, url, *args, **kwargs)

    monkeypatch.setattr(pooch.HTTPDownloader, "__call__", guarded)


@pytest.fixture(scope="session")
def fitted_sources():
    return {}


@pytest.fixture
def each_source_fitted_once(fitted_sources, monkeypatch):
    """For tests of tables and fleets, most of which train on the very same rows."""
    from cdot.tracking.source import Source

    fit = Source.fit

    def cached(*arguments, **options):
        if (key := joblib.hash([arguments, options])) not in fitted_sources:
            fitted_sources[key] = fit(*arguments, **options)
        return deepcopy(fitted_sources[key])

    monkeypatch.setattr(Source, "fit", cached)


def striped_image(vertical, frame, rng, size):
    """Stripes that brighten by frame, over a whole stream by under a quarter of their contrast.

    A stream that left the source's range would make a briefly trained network guess, and the
    seed and the rounding would decide how.
    """
    brightness = frame // 7
    stripes = np.indices(size[::-1])[int(vertical)] // (size[0] // 8) % 2
    pixels = brightness + 80 * stripes[..., None] + rng.integers(0, 20, (*size[::-1], 3))
    return Image.fromarray(pixels.astype(np.uint8))


@pytest.fixture(scope="session")
def portraits_folder(tmp_path_factory):
    """A data folder with 120 generated portraits in the official layout, brightening by year.

    Load it with, say, `portraits(folder, domain_size=20, n_warmup=2, n_online=3)`.
    """
    root, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    home = root / "portraits" / "faces_aligned_small_mirrored_co_aligned_cropped_cleaned"
    for i in range(120):
        odd_id = "0-12.png_3" if i % 7 == 0 else str(i)
        file = home / "FM"[i % 2] / f"{1905 + i // 2}_Ohio_New Albany_High-School_{odd_id}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        striped_image(i % 2, i, rng, (186, 171)).save(file, compress_level=1)
    return root


@pytest.fixture(scope="session")
def caltran_folder(tmp_path_factory):
    """A data folder with six generated Caltran windows of 15 frames; one JPEG is cut short.

    Load it with, say, `caltran(folder, n_warmup=2)`.
    """
    root, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    home = root / "caltran"
    home.mkdir()
    times = [datetime(2013, 3, 4, 23, 57) + i * timedelta(minutes=30) for i in range(90)]
    names = np.array([f"{time:%Y-%m-%d-%H-%M}" for time in times], dtype=object)
    labels = np.resize([-1, 1], len(names))
    for i, name in enumerate(names):
        striped_image(labels[i] > 0, i, rng, (160, 120)).save(home / f"{name}.jpg")
    cut = home / f"{names[20]}.jpg"
    cut.write_bytes(cut.read_bytes()[:-200])
    savemat(home / "caltran_dataset_labels.mat", {"names": names, "labels": labels})
    return root
