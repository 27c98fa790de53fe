"""What all saved files share: atomic writes, locks, and the errors for an unreadable file."""

import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

LOCK_WAIT_SECONDS = 10
# What parsing a truncated, damaged or foreign file may raise.
DAMAGE = (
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


class NewerFormatError(ValueError):
    """A file was saved by a later release."""


def check_format(path: Any, version: int, latest: int, package: str = "cdot") -> None:
    """Refuse a file whose header gives a format `version` above the `latest` that is known."""
    if version > latest:
        raise NewerFormatError(
            f"{path} was saved in format {version} by a newer {package}, and this one reads up to "
            f"format {latest}. Upgrade {package} to open it."
        )


@contextmanager
def parsing(path: Any, what: str, errors: tuple[type[Exception], ...] = DAMAGE) -> Iterator[None]:
    """Turn any of `errors` in the block into a ValueError: `path` is not a readable `what`."""
    try:
        yield
    except NewerFormatError:
        raise
    except errors as error:
        raise ValueError(
            f"{path} is not a {what}, or it is truncated or damaged ({error})."
        ) from error


@contextmanager
def replacing(path: str | os.PathLike) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` atomically, if the block ends without error."""
    real = Path(path).resolve()
    draft = real.with_name(f".cdot-{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            if real.exists():
                draft.chmod(real.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(real)
    except OSError as error:
        if error.filename not in (None, str(draft)):
            raise
        if error.errno is None:
            raise OSError(f"Cannot write {path}: {error}") from error
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def locked(path: str | os.PathLike | None) -> Iterator[None]:
    """Lock `path` against other processes, under any of its symbolic links. None locks nothing.

    The lock is on a hidden file beside it, since `replacing` swaps the file itself. The system
    lifts it when its process ends, even by a kill. A missing folder is made, so check that first.
    """
    if path is None:
        yield
        return
    from filelock import FileLock, Timeout  # it imports asyncio, which slows start-up

    real = Path(path).resolve()
    lock = FileLock(real.with_name(f".{real.name}.lock"))
    try:
        lock.acquire(timeout=LOCK_WAIT_SECONDS)
    except Timeout:
        raise TimeoutError(
            f"Another run is using {path}. Run this again when that one has ended."
        ) from None
    try:
        yield
    finally:
        lock.release()
