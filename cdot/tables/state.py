"""What `--state` keeps beside the model, in its `metadata_`, so that the next file can carry on.

It is part of the saved format: what one release writes here, every later one must read.
"""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ..tracking import CDOT, load
from .options import Options
from .rows import Rows

KEY = "cdot adapt"
REMEMBERED = ("time", "label", "every", "batch_size", "time_format", "spelling")
SOURCE = -1
# What was said of a row. `step` is the position in `history_` or SOURCE, `given` and `predicted`
# are positions in `classes_`, and `confidence` is in thousandths.
VERDICT = np.dtype(
    [("id", "<u8"), ("step", "<i4"), ("given", "<i2"), ("predicted", "<i2"), ("confidence", "<i2")]
)


@dataclass
class State:
    """A model and its dealings with tables.

    The latest period stays open: the next file may bring more of its rows, or labels for them, and
    then its step is taken again. Earlier periods are closed, and their rows keep their `verdicts`.

    Attributes
    ----------
    names : the name of the source, and of each period after it.
    open_rows : those of the open period, and of any after it that are still too small to use.
    origin : an array of one time, the first.
    fallback : what filled a feature that was empty throughout the open period.
    """

    model: CDOT = field(default_factory=CDOT)
    options: dict[str, Any] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)
    verdicts: np.ndarray = field(default_factory=lambda: np.empty(0, VERDICT))
    open_rows: Rows | None = None
    origin: np.ndarray | None = None
    fallback: np.ndarray | None = None

    @classmethod
    def load(cls, options: Options) -> Self:
        if options.state is None or not options.state.exists():
            return cls()
        model = load(options.state)
        if not hasattr(model, "feature_names_in_"):
            raise ValueError(f"{options.state} has no column names: fit its model on a DataFrame.")
        if (saved := model.metadata_.get(KEY)) is None:
            names = ["source", *(f"batch {step.step + 1}" for step in model.history_)]
            return cls(model, names=names, fallback=np.median(model.mapped_, axis=0))
        if len(saved["names"]) != len(model.history_) + 1:
            raise ValueError(
                f"{options.state} was adapted further from Python, so its periods are not known. "
                f"To carry on regardless, delete metadata_[{KEY!r}] from the model and save it."
            )
        return cls(model, **saved | {"open_rows": Rows(**saved["open_rows"])})

    def snapshot(self, verdicts: np.ndarray, open_rows: Rows) -> Self:
        """A state that stays at this step."""
        self.model.metadata_.pop(KEY, None)
        model, names = deepcopy(self.model), list(self.names)
        return replace(self, model=model, names=names, verdicts=verdicts, open_rows=open_rows)

    def save(self, options: Options) -> None:
        if options.state is None:
            return
        saved = {name: value for name, value in vars(self).items() if name != "model"}
        saved["options"] = {name: getattr(options, name) for name in REMEMBERED}
        self.model.metadata_[KEY] = saved | {"open_rows": vars(self.open_rows)}
        self.model.save(options.state)

    @property
    def features(self) -> list[str] | None:
        return list(self.model.feature_names_in_) if self.names else None

    @property
    def source_is_open(self) -> bool:
        """Until a period follows it, the source can grow."""
        return not self.names or (len(self.names) == 1 and self.open_rows is not None)

    def complete(self, options: Options) -> Options:
        """The options, with those of the earlier runs where they are left out."""
        for name in ("every", "batch_size") if self.options else ():
            if getattr(options, name) not in (None, old := self.options[name]):
                flag = f"--{name.replace('_', '-')}"
                was = f"with {flag} {old}" if old else f"without {flag}"
                raise ValueError(f"{options.state} was made {was}, and its periods cannot change.")
        omitted = {
            name: old for name, old in self.options.items() if getattr(options, name) is None
        }
        return replace(options, **omitted)
