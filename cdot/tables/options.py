"""What the user asked for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from .table import row_name

# As a table, standard input; as --out, standard output.
STANDARD_STREAM = Path("-")
# Told the name of a stage, and the share of it that is done.
Progress = Callable[[str, float], None]


@dataclass(frozen=True)
class Conventions:
    """What a file has shown of its spelling, so that the next one is read alike.

    `time_form` is as `cdot.datasets.periods.infer_times` gives it. `categories` has the values of
    each feature that is not a number.
    """

    decimal: str | None = None
    time_form: str | None = None
    categories: dict[str, list] = field(default_factory=dict)


@dataclass(frozen=True)
class Options:
    """The options of `cdot adapt`, under the same names, and the earlier files' `conventions`."""

    tables: list[Path]
    out: Path
    state: Path | None = None
    report: Path | None = None
    time: str | list[str] | None = None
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
    drifting: list[str] | None = None
    missing: list[str] | None = None
    # Whether the user has named the encoding, and so overrules a state's even with "utf-8".
    has_encoding: bool = False
    conventions: Conventions = field(default_factory=Conventions)

    @property
    def time_columns(self) -> list[str]:
        return [self.time] if isinstance(self.time, str) else self.time or []

    @property
    def time_name(self) -> str:
        return " ".join(self.time_columns)

    def header_names(self, features: list[str] | None = None) -> list[str]:
        """Names by which to find the header. `features` are a saved model's."""
        names = [*self.time_columns, self.label, self.by, *(features or self.features or [])]
        return [name for name in names if name]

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
