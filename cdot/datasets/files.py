"""Where data sets live, how they get there, and what to say when they are not usable."""

import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pooch

Folder = str | os.PathLike[str] | None

DOWNLOAD_TIMEOUT_SECONDS = 30
READ_ERRORS = OSError, ValueError, EOFError, KeyError, zlib.error, zipfile.BadZipFile


class DataError(OSError):
    """A file of a data set is missing or damaged. The message says how to get it."""


def data_folder(folder: Folder = None) -> Path:
    """Return `folder`, or else the one that CDOT_DATA names, or else the user's cache."""
    return Path(folder or os.environ.get("CDOT_DATA") or pooch.os_cache("cdot")).expanduser()


def download(url: str, path: Path, checksum: str | None = None) -> None:
    """Fetch `url` to `path`, unless a file is there. A failed download leaves nothing behind."""
    if path.exists():
        return
    fetch = pooch.HTTPDownloader(timeout=DOWNLOAD_TIMEOUT_SECONDS)
    try:
        pooch.retrieve(url, checksum, fname=path.name, path=path.parent, downloader=fetch)
        if path.suffix == ".zip" and not zipfile.is_zipfile(path):
            path.unlink()
            raise ValueError("the downloaded file is not a zip archive")
    except (OSError, ValueError) as error:
        raise DataError(
            f"The download failed. Fetch {url} by hand and save it as {path}. Cause: {error}"
        ) from error


@contextmanager
def reading(path: Path, origin: str) -> Iterator[None]:
    """Turn a failure to read `path` into advice. `origin` says where a good copy comes from."""
    if not path.exists():
        raise DataError(f"{path} is missing. Get it from {origin} and put it there.")
    try:
        yield
    except DataError:
        raise
    except READ_ERRORS as error:
        raise DataError(
            f"{path} cannot be read. Replace it with a copy from {origin}. Cause: {error}"
        ) from error
