"""Writing a file whole or not at all, and one process at a time."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

LOCK_WAIT_SECONDS = 10


@contextmanager
def replacing(path: str | os.PathLike) -> Iterator[BinaryIO]:
    """Open a draft that takes the place of `path` in one move, if the block ends without error."""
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
    """Keep other runs from `path`, by any of its symbolic links, for the block. None locks nothing.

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
