"""How much memory a solve may take."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

from .arrays import Array

ALWAYS_FITS = 2**27  # bytes; asking the system costs more than a small solve

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For each version of cgroups: the limit's file, the usage's, and the name of the idle file cache.
_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def check_memory(like: Array, needed: float, subject: str, advice: str) -> None:
    """Refuse what would not fit, before any of it is allocated."""
    if needed > ALWAYS_FITS and needed > (free := free_bytes(like)):
        raise ValueError(
            f"{subject} needs {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. "
            f"{advice}"
        )


def free_bytes(like: Array) -> int:
    """On the array's device, and within any container's limit."""
    if not getattr(like, "is_cuda", False):
        return min([psutil.virtual_memory().available, *_room_in_control_groups()])
    from torch import cuda

    cached = cuda.memory_reserved(like.device) - cuda.memory_allocated(like.device)
    return cuda.mem_get_info(like.device)[0] + cached


def _room_in_control_groups() -> Iterator[int]:
    """What each limit on this process leaves. A group's parents limit it too."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []:
        _, controller, name = line.split(":", 2)
        if controller in _FILES:
            group = PurePosixPath(name.lstrip("/"))
            for level in group, *group.parents:
                with suppress(OSError, ValueError):  # no such file, or a limit of "max"
                    yield _room(_GROUPS / controller / level, *_FILES[controller])


def _room(folder: Path, limit: str, usage: str, idle: str) -> int:
    room = int((folder / limit).read_text()) - int((folder / usage).read_text())
    statistics = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
    return max(room + int(statistics.get(idle, 0)), 0)
