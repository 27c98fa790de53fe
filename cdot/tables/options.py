"""What the user asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .table import row_name

# As a table, standard input; as --out, standard output.
STANDARD_STREAM = Path("-")
# Told the name of a stage, and the share of it that is done.
Progress = Callable[[str, float], None]


@dataclass(frozen=True)
class Options:
    """The options of `cdot adapt`, under the same names."""

    tables: list[Path]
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

    @property
    def input_name(self) -> str:
        """What a message calls the tables."""
        first, *others = self.tables
        if others:
            return f"{first.name} and {len(others)} more"
        return "standard input" if first == STANDARD_STREAM else first.name

    def row(self, number: int) -> str:
        """A row's number for a message: "12" or, with several files, "12 of may.csv"."""
        return row_name(number, self.tables)
