"""What the user asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

# Told the name of a stage, and the share of it that is done.
Progress = Callable[[str, float], None]


@dataclass(frozen=True)
class Options:
    """The options of `cdot adapt`, under the same names."""

    table: Path
    out: Path
    state: Path | None = None
    report: Path | None = None
    time: str | None = None
    label: str | None = None
    features: list[str] | None = None
    ignore: list[str] | None = None
    every: str | None = None
    batch_size: int | None = None
    time_format: str | None = None
    spelling: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    suggest: int = 10
    new_class: list[str] | None = None
    by: str | None = None
    jobs: int = -1
    scheduler: str | None = None
