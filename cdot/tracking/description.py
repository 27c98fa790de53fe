"""Format 3: a fitted model as plain data, and back. It names no class of ours.

parameters, code    The estimator's plain parameters, and the names of those that were code
columns             Their number, names and categories
classes, added      The classes, and the positions of those that the user's classifier never met
history, metadata, seed
source              The sample of the source, its tracked space, its mixture and its classifier
now                 The stream after the latest step: each drift model by its name, the weights,
                    where the classes are, their velocity, and the monitor. Under the paper's
                    method, it holds the source and its image, and `source` is None.
recent              The batches that labels can still reach, each with the stream as it found it
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

from numpy.typing import NDArray

from .classifier import Ensemble, Labelled, Member
from .course import Course
from .features import Encoding, Rows
from .format_1_rule import Rule
from .mixture import Mixture
from .models import MODELS, DriftModel
from .monitor import Baseline, Monitor, Profile
from .monitor.alarm import JumpDetector
from .motion import Momentum
from .paper import PaperTrack
from .recent import Batch
from .report import StepReport, with_column_names
from .settings import Settings
from .source import Source
from .space import Space
from .track import Track
from .tracker import Tracker
from .trees import Trees
from .weights import Belief

# The fields that hold the user's code, and are not saved.
CODE = ("user_classifier", "template")
# The fields that have another name in a file.
SAVED_AS = {"smoothing": "doubt"}
FIELD_OF = {saved: name for name, saved in SAVED_AS.items()}


@dataclass(frozen=True)
class Saved:
    """What a file holds. `code` names the parameters that it could not hold."""

    parameters: dict[str, Any]
    code: list[str]
    columns: dict[str, Any]
    classes: NDArray
    history: list[StepReport]
    metadata: dict[str, Any]
    seed: int
    course: Course
    added: tuple[int, ...] = ()


def describe(saved: Saved) -> dict[str, Any]:
    tree, now = dict(vars(saved)), saved.course.track
    recent = [
        vars(batch)
        | {"before": _describe_track(batch.before), "rows": batch.rows.values}
        | {"steps": (batch.steps.start, batch.steps.stop)}
        for batch in tree.pop("course").recent
    ]
    entries = {
        "parameters": saved.parameters,
        "history": [_describe_report(report) for report in saved.history],
        "source": now.source if isinstance(now, Track) else None,
        "now": _describe_track(now),
        "recent": recent,
    }
    return tree | plain(entries)


def restore(tree: dict[str, Any]) -> Saved:
    parameters, source = dict(tree["parameters"]), tree["source"] and _source(tree["source"])
    if parameters["settings"]:
        parameters["settings"] = Settings(**parameters["settings"])
    recent = tuple(_batch(source, **batch) for batch in tree["recent"])
    names = None if "transformer" in tree["code"] else tree["columns"]["names"]
    history = [_report(names, **report) for report in tree["history"]]
    kept = ("code", "columns", "classes", "metadata", "seed", "added")
    course = Course(_track(tree["now"], source), recent)
    return Saved(parameters, history=history, course=course, **{name: tree[name] for name in kept})


def _describe_report(report: StepReport) -> dict[str, Any]:
    return vars(report) | {"column_drift": list(report.column_drift.values())}


def _report(names: list[str] | None, column_drift: Sequence[float] = (), **rest: Any) -> StepReport:
    return with_column_names(StepReport(column_drift=dict(enumerate(column_drift)), **rest), names)


def _batch(source: Source | None, before: dict, steps: tuple, rows: NDArray, **rest: Any) -> Batch:
    return Batch(_track(before, source), range(*steps), Rows(rows), **rest)


def _describe_track(track: Tracker) -> Any:
    if not isinstance(track, Track):
        return track
    return {
        "settings": track.settings,
        "drift models": track.models,
        "weights": track.belief,
        "classes": track.mixture,
        "classes a step earlier": track.earlier_mixture,
        "momentum": track.momentum,
        "shares": track.shares,
        "monitor": track.monitor,
        "watch": track.detector,
        "format 1 rule": track.inherited,
    }


def _track(tree: dict[str, Any], source: Source | None) -> Tracker:
    monitor = Monitor(**_with_records(tree["monitor"]))
    if source is None:
        return replace(PaperTrack(**tree), monitor=monitor)
    return Track(
        source,
        Settings(**tree["settings"]),
        {name: _drift_model(name, each) for name, each in tree["drift models"].items()},
        Belief(**tree["weights"]),
        Mixture(**tree["classes"]),
        Mixture(**tree["classes a step earlier"]),
        Momentum(**tree["momentum"]),
        tree["shares"],
        monitor,
        JumpDetector(**tree["watch"]),
        tree["format 1 rule"] and Rule(**tree["format 1 rule"]),
    )


def _source(tree: dict[str, Any]) -> Source:
    return Source(**_with_records(tree))


def _drift_model(name: str, tree: dict[str, Any]) -> DriftModel:
    return MODELS[name](**_with_records(tree))


def _with_records(tree: dict[str, Any]) -> dict[str, Any]:
    """A record's fields, with those that are records themselves built again."""
    tree = {FIELD_OF.get(name, name): value for name, value in tree.items()}
    builders: dict[str, Any] = {"space": Space, "mixture": Mixture, "taught": Labelled}
    builders |= {"ensemble": _ensemble, "baseline": Baseline, "usual": Profile, "latest": Profile}
    return tree | {name: builders[name](**tree[name]) for name in builders.keys() & tree.keys()}


def _ensemble(encoding: dict[str, Any], members: Any, **weights: Any) -> Ensemble:
    encoder = Encoding(**encoding)
    restored = tuple(Member(**m | {"trees": m["trees"] and Trees(**m["trees"])}) for m in members)
    for member in restored:
        if member.trees:
            member.trees.check(encoder.n_features)
    return Ensemble(encoder, restored, **weights)


def plain(value: Any) -> Any:
    """Each record as a dict of its fields, without any that hold the user's code."""
    if is_dataclass(value):
        names = [each.name for each in fields(value) if each.name not in CODE]
        value = {SAVED_AS.get(name, name): getattr(value, name) for name in names}
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(plain(item) for item in value)
    return value
