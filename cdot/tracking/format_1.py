"""The migration from format 1.

The source's models are fitted afresh on the rows that the file kept, and moved to where its track
stood. The file's own rule labels rows until the next batch.

The file's keys keep their old names. "account" is the drift model in use, of which "still" is no
drift, and "health" is the jump detector, whose "doubt" is its alarm.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from . import format_2
from .course import Course
from .description import Saved
from .format_1_rule import Rule, covariances
from .models.moving_mixture import MovingMixture
from .models.recalibration import Recalibration
from .motion import Momentum
from .paper import PaperTrack
from .report import StepReport
from .settings import Settings
from .source import Source
from .track import Track
from .weights import Belief


def migrate(tree: dict[str, Any]) -> Saved:
    parameters, old = tree["params"], tree["attributes"]
    steps = old["_track"], old["_previous"]
    tracks: list[Any]
    if parameters["preset"] == "paper":
        monitor = format_2.paper_monitor(steps[0])
        tracks = [PaperTrack(**each, monitor=monitor) for each in steps]
    else:
        source = _source(steps[0]["source"], old["_seed"])
        profile = format_2.profile(vars(source), np.zeros(source.values.shape[1], dtype=bool))
        start = Track.start(source, Settings(), profile)
        tracks = [_track(start, each) for each in steps]
    columns = {
        "n_given": old.get("n_features_in_"),
        "feature_names": old.get("feature_names_in_"),
        "names": old["_column_names"],
        "categories": [None] * old["_n_columns"],
    }
    history = [StepReport(**report) for report in old["history_"]]
    classes, metadata, seed = old["classes_"], old["metadata_"], old["_seed"]
    last = format_2.last_batch(tracks[1], len(history), old["_n_columns"])
    course = Course(tracks[0], last)
    return Saved(parameters, tree["missing"], columns, classes, history, metadata, seed, course)


def _source(old: dict[str, Any], seed: int) -> Source:
    rows, mixture = old["rows"], old["mixture"]
    return Source.fit(
        rows,
        old["labels"],
        shares=np.bincount(mixture["labels"], mixture["weights"]),
        is_category=np.zeros(rows.shape[1], dtype=bool),
        drifting=None,
        max_rows=len(rows),
        settings=Settings(),
        seed=seed,
    )


def _track(start: Track, old: dict[str, Any]) -> Track:
    source, rule, health = start.source, Rule(old), old["health"]
    usual, columns = health["usual"], source.space.columns
    detector = replace(start.detector, deformation=usual["reshape"], shift=usual["shift"])
    detector = replace(detector, n_steps=health["n_steps"], alarm=health["doubt"])
    track = replace(start, detector=detector, inherited=rule)
    if old["account"] == "still":
        return track

    mixture, momentum = source.mixture_of(rule.mapped()[:, columns]), track.momentum
    model: MovingMixture | Recalibration
    if calibration := old["calibration"]:
        gains, offsets = calibration["gains"][columns], calibration["offsets"][columns]
        model = Recalibration(gains, offsets, source.shares)
    else:
        record = old["momentum"]
        velocity = record["velocities"][record["errors"].argmin()]
        velocity = source.mixture_of(rule.mapped(velocity)[:, columns]).means - mixture.means
        errors = np.array([record["travel"], *[record["errors"].min()] * 2])
        momentum = Momentum(np.array([0 * velocity, velocity, velocity]), errors, record["n_moves"])
        if old["account"] == "reshaped":
            values, labels = _draw(rule)
            points = source.embed(values, mixture)
            drawn = mixture.refitted(points, mixture.responsibilities(points, labels))
            mixture = replace(mixture, covariances=drawn.covariances)
        model = MovingMixture(mixture, source.shares)
    return replace(
        track,
        models=track.models | {model.name: model},
        belief=Belief.in_model(model.name),
        mixture=mixture,
        earlier_mixture=mixture,
        momentum=momentum,
    )


def _draw(rule: Rule) -> tuple[np.ndarray, np.ndarray]:
    """Labelled rows from the file's tracked mixture, which show the classes' present shapes."""
    mixture, rng = rule.track["mixture"], np.random.default_rng(0)
    factors = np.linalg.cholesky(covariances(mixture | {"ridge": 0.0}))
    noise = rng.standard_normal((len(factors), 500, factors.shape[1]))
    points = np.concatenate(mixture["means"][:, None] + noise @ factors.mT)
    rows = np.tile(rule.track["source"]["rows"].mean(axis=0), (len(points), 1))
    return rule.moved(rows, points - rule.embed(rows)), mixture["labels"].repeat(500)
