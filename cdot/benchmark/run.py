"""One cell of a sweep: a method, a data set and a seed, turned into a record."""

import json
import re
import traceback
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import joblib

from cdot.datasets.catalogue import Dataset
from cdot.datasets.files import Folder
from cdot.datasets.stream import Stream
from cdot.workers import limited_threads

from .method import Method
from .provenance import describe_stream, plain, versions
from .resources import watching_memory
from .runner import Scores, evaluate

Record = dict[str, Any]

RECORD_FORMAT = 1
WARNINGS_KEPT = 10

# The stream that this process built last, which the next method of the sweep will want too.
_held: dict[tuple[str, str, int], tuple[Stream, Record]] = {}


@dataclass(frozen=True)
class Run:
    """One method on one data set with one seed: the unit of work of a sweep."""

    sweep_id: str
    dataset_name: str
    dataset: Dataset
    method_name: str
    method: Method
    code: str
    seed: int
    folder: Folder
    threads: int
    full_matrix: bool | None

    def header(self) -> Record:
        """What settles the result, apart from the data."""
        return {
            "format": RECORD_FORMAT,
            "dataset": self.dataset_name,
            "method": self.method_name,
            "seed": self.seed,
            "labels_per_domain": self.method.labels_per_domain,
            "threads": self.threads,
            "full_matrix": self.full_matrix,
            "code": self.code,
        }

    @cached_property
    def file_name(self) -> str:
        settings = plain([self.header(), self.method.estimator, self.method.on_images])
        title = re.sub(r"[^\w.-]+", "-", f"{self.dataset_name}_{self.method_name}_{self.seed}")
        return f"{title}_{joblib.hash(json.dumps(settings))[:10]}.json"

    def failure(self, error: BaseException) -> Record:
        return self.header() | {
            "status": "failed",
            "error": f"{type(error).__name__}: {error}",
            "traceback": "".join(traceback.format_exception(error)),
        }


def execute(run: Run, saved: Record | None = None) -> Record:
    """Return the record of a run: `saved`, if it came from the same data and library versions."""
    try:
        stream, protocol = _stream_for(run)
        record = run.header() | {"protocol": protocol, "versions": versions()}
        if saved and saved.get("status") == "ok" and saved | record == saved:
            return saved | {"resumed": True}
        if not run.method.accepts(stream):
            wanted = "tables" if stream.has_images else "images"
            return record | {"status": "skipped", "error": f"It takes only {wanted}."}
        return record | _measure(run, stream)
    except (Exception, SystemExit) as error:
        return run.failure(error)


def release_stream() -> None:
    _held.clear()


def _stream_for(run: Run) -> tuple[Stream, Record]:
    key = (run.sweep_id, run.dataset_name, run.seed)
    if key not in _held:
        release_stream()
        stream = run.dataset.load(run.seed, run.folder)
        _held[key] = stream, describe_stream(stream)
    return _held[key]


def _measure(run: Run, stream: Stream) -> Record:
    model = run.method.build(stream, run.seed)
    parameters = plain(model)
    budget = run.method.labels_per_domain
    with (
        limited_threads(run.threads),
        warnings.catch_warnings(record=True, action="default") as caught,
        watching_memory() as memory,
    ):
        scores = evaluate(model, stream, labels_per_domain=budget, full_matrix=run.full_matrix)
    messages = dict.fromkeys(f"{w.category.__name__}: {w.message}" for w in caught)
    outcome = {"status": "ok", "parameters": parameters, "warnings": [*messages][:WARNINGS_KEPT]}
    return outcome | memory | _figures(scores)


def _figures(scores: Scores) -> Record:
    return plain(
        {
            "before": scores.before.mean(),
            "online": scores.online,
            "acc": scores.acc,
            "bwt": scores.bwt,
            "labels_bought": scores.labels_bought,
            "seconds": sum(scores.seconds.values()),
            **{f"{phase}_seconds": spent for phase, spent in scores.seconds.items()},
            "domains": scores.domains,
            "before_by_domain": scores.before,
            "after_by_domain": scores.after,
            "matrix": scores.matrix,
        }
    )
