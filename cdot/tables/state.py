"""What `--state` keeps beside the model, in its `metadata_`, so that the next file can carry on.

It is part of the saved format: what one release writes here, every later one must read.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.lib.recfunctions import require_fields

from ..datasets.periods import NUMBERS
from ..tracking import CDOT, load, snapshots
from .identity import recognised
from .options import Conventions, Options
from .rows import Rows
from .writing import STATUSES

KEY, PREDICTIONS_KEY = "cdot adapt", "verdicts"
REMEMBERED = (
    *("time", "label", "by", "drifting", "every", "batch_size"),
    *("time_format", "spelling", "decimal", "encoding", "missing"),
)
SOURCE = -1
# One row's result. `step` is the position in `history_` or SOURCE, `given` and `predicted`
# are positions in the state's `classes`, `confidence` is in thousandths, and `status` is a position
# in STATUSES. For `id` and `remainder`, see `identity`.
PREDICTION = np.dtype(
    [
        ("id", "<u8"),
        ("step", "<i4"),
        ("given", "<i2"),
        ("predicted", "<i2"),
        ("confidence", "<i2"),
        ("status", "i1"),
        ("remainder", "<f8"),
    ]
)


@dataclass
class State:
    """A model, and a record of the rows and periods that it has seen.

    The latest period stays open: the next file may bring more of its rows, or labels for them, and
    then its step is taken again. Earlier periods are closed to new rows, and take labels for as
    long as the model can correct them. Their rows keep their `predictions`.

    Attributes
    ----------
    names : the name of the source, and of each period after it.
    open_rows : those of the open period, and of any after it that are still too small to use.
    origin : an array of one time, the first.
    classes : in the order that they came, so that a new one leaves the predictions as they are. The
        model's own are sorted.
    intact_from : the first step whose model can still be rebuilt. A new class clears the drift
        models of the steps before it.
    """

    model: CDOT = field(default_factory=CDOT)
    options: dict[str, Any] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)
    predictions: np.ndarray = field(default_factory=lambda: np.empty(0, PREDICTION))
    open_rows: Rows | None = None
    origin: np.ndarray | None = None
    classes: list = field(default_factory=list)
    intact_from: int = 0

    @classmethod
    def load(cls, options: Options) -> Self:
        if options.state is None or not options.state.exists():
            return cls()
        return cls.of(load(options.state), str(options.state))

    @classmethod
    def of(cls, model: CDOT, name: str = "The state") -> Self:
        """The state that a loaded model holds. Errors call it `name`."""
        if not hasattr(model, "feature_names_in_"):
            raise ValueError(f"{name} has no column names. Fit its model on a DataFrame.")
        if (saved := model.metadata_.get(KEY)) is None:
            names = ["source", *(f"batch {step.step + 1}" for step in model.history_)]
            return cls(model, names=names, classes=model.classes_.tolist())
        if len(saved["names"]) != len(model.history_) + 1:
            raise ValueError(
                f"{name} was adapted further from Python, so its periods are not known. "
                f"To carry on regardless, delete metadata_[{KEY!r}] from the model and save it."
            )
        saved = saved if "classes" in saved else _upgraded(saved, model)
        saved = saved if "keys" in saved["open_rows"] else _with_remainders(saved)
        conventions = Conventions(**saved["open_rows"]["conventions"])
        open_rows = Rows(**saved["open_rows"] | {"conventions": conventions})
        fields = saved | {"open_rows": open_rows}
        fields["predictions"] = fields.pop(PREDICTIONS_KEY)
        state = cls(model, **fields)
        # Python may have corrected the model since.
        if added := [label for label in model.classes_.tolist() if label not in state.classes]:
            state.classes, state.intact_from = state.classes + added, len(model.history_)
        return state

    def snapshot(self, predictions: np.ndarray, open_rows: Rows) -> Self:
        """A state that stays at this step."""
        model, names = snapshots.snapshot(self.model), list(self.names)
        return replace(self, model=model, names=names, predictions=predictions, open_rows=open_rows)

    def save(self, options: Options) -> None:
        if options.state is not None:
            self.to_model(options).save(options.state)

    def to_model(self, options: Options) -> CDOT:
        """The model, with the rest of the state in its `metadata_`."""
        saved = {name: value for name, value in vars(self).items() if name != "model"}
        saved[PREDICTIONS_KEY] = saved.pop("predictions")
        saved["options"] = {name: getattr(options, name) for name in REMEMBERED}
        assert self.open_rows is not None
        rows = self.open_rows.arrays | {"conventions": asdict(self.open_rows.conventions)}
        self.model.metadata_[KEY] = saved | {"open_rows": rows}
        return self.model

    def recognised(self, rows: Rows) -> Rows:
        """The rows of one track, each with the id that the state knows it by, or a new one."""
        ids, remainders = self.predictions["id"], self.predictions["remainder"]
        if (old := self.open_rows) is not None:
            ids, remainders = np.r_[ids, old.ids], np.r_[remainders, old.remainders]
        seen = pd.Series(remainders, ids)
        return replace(rows, ids=recognised(rows.keys, rows.remainders, seen, rows.X.shape[1]))

    @contextmanager
    def taking(self, step: int) -> Iterator[CDOT]:
        """The model, for a block that takes `step` and any after it."""
        n_classes = len(self.model.classes_)
        yield self.model
        has_grown = len(self.model.classes_) > n_classes
        self.intact_from = step if has_grown else min(self.intact_from, step)

    def codes_of(self, model: CDOT) -> np.ndarray:
        """The position in `classes` of each of the model's."""
        return np.array([self.classes.index(label) for label in model.classes_.tolist()])

    def labels_of(self, codes: np.ndarray) -> np.ndarray:
        return np.array([*self.classes, None], dtype=object)[codes]

    def predict_rows(self, rows: Rows, given: np.ndarray, model: CDOT, step: int) -> np.ndarray:
        """The predictions of `model`, which has reached `step`, for that step's rows."""
        proba = model.predict_proba(rows.frame(model.feature_names_in_))
        predictions = np.empty(len(rows), PREDICTION)
        predictions["id"], predictions["step"], predictions["given"] = rows.ids, step, given
        predictions["remainder"] = rows.remainders
        predictions["predicted"] = self.codes_of(model)[proba.argmax(axis=1)]
        predictions["confidence"] = (1000 * proba.max(axis=1)).round()
        predictions["status"] = statuses(self.model)[step + 1]
        return predictions

    @property
    def features(self) -> list[str] | None:
        return list(self.model.feature_names_in_) if self.names else None

    @property
    def categories(self) -> dict[str, list]:
        """Those of the source, for each feature that is not a number."""
        if not self.names or self.model.transformer is not None:
            return {}
        return snapshots.source_categories(self.model)

    @property
    def source_is_open(self) -> bool:
        """Until a period follows it, the source can grow."""
        return not self.names or (len(self.names) == 1 and self.open_rows is not None)

    def complete(self, options: Options) -> Options:
        """The options, with those of the earlier runs where they are left out."""
        for name in ("every", "batch_size", "by") if self.options else ():
            if getattr(options, name) not in (None, old := self.options.get(name)):
                flag = f"--{name.replace('_', '-')}"
                was = f"with {flag} {old}" if old else f"without {flag}"
                raise ValueError(f"{options.state} was made {was}, and that cannot change.")
        omitted = {
            name: old for name, old in self.options.items() if getattr(options, name) is None
        }
        if not options.has_encoding and options.encoding == "utf-8":
            omitted["encoding"] = self.options.get("encoding", "utf-8")
        if self.open_rows is None:
            return replace(options, **omitted, conventions=Conventions(categories=self.categories))
        return replace(options, **omitted, conventions=self.open_rows.conventions)


def statuses(model: CDOT) -> np.ndarray:
    """The position in STATUSES of the source's status, and of each step's."""
    return np.array([0, *(STATUSES.index(step.status) for step in model.history_)])


def _upgraded(saved: dict[str, Any], model: CDOT) -> dict[str, Any]:
    """From before late labels, when classes and statuses were fixed and empty cells were filled."""
    predictions = require_fields(saved[PREDICTIONS_KEY], PREDICTION)
    predictions["status"] = statuses(model)[predictions["step"] + 1]
    kept = {name: value for name, value in saved.items() if name != "fallback"}
    return kept | {PREDICTIONS_KEY: predictions, "classes": model.classes_.tolist()}


def _with_remainders(saved: dict[str, Any]) -> dict[str, Any]:
    """From when rows were known in single precision only, and had no categories."""
    predictions, rows = require_fields(saved[PREDICTIONS_KEY], PREDICTION), saved["open_rows"]
    predictions["remainder"] = np.nan
    added = {
        "keys": np.zeros_like(rows["ids"]),  # only a file's rows are looked up by key
        "remainders": np.full(len(rows["ids"]), np.nan),
        "conventions": {"time_form": NUMBERS if rows["times"].dtype.kind in "if" else None},
    }
    return saved | {PREDICTIONS_KEY: predictions, "open_rows": rows | added}
