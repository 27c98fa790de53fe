"""The checks that every method must pass for its figures to mean anything."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import ndimage
from sklearn.base import clone
from sklearn.datasets import load_digits

from cdot.datasets import Domain, Stream, from_batches, moons, rotate_images

from .method import Method
from .provenance import plain
from .registry import as_method
from .runner import adapt_to, evaluate, fit_on

SEED = 7
N_WARMUP, N_ONLINE, N_SOURCE, BATCH_SIZE = 3, 3, 120, 40


def check_method(method: Method | Any) -> None:
    """Raise an AssertionError that names the first rule of the protocol that `method` breaks.

    It runs the method, with its `quick` parameters, on a small table and on small images.
    """
    method = as_method(method)
    for stream in filter(method.accepts, [_small_table(), _small_images()]):
        _check_on(method, stream)


def _check_on(method: Method, stream: Stream) -> None:
    model = method.build(stream, SEED).set_params(**method.quick)
    parameters, budget = plain(model), method.labels_per_domain
    first = _follow(model, stream, budget, disturb=lambda model, X: None)
    _require(plain(model) == parameters, "fit or adapt changes the parameters")
    _require(np.isin(first, stream.y).all(), "predict returns labels that the source lacks")

    again = _follow(clone(model), stream, budget, disturb=lambda model, X: None)
    _require(np.array_equal(first, again), "a clone with the same seed predicts differently")
    disturbed = _follow(clone(model), stream, budget, disturb=_predict_elsewhere)
    _require(np.array_equal(first, disturbed), "predict changes the model")

    X = stream.domains[-1].X_test
    # The batch keeps its size, since another size may round differently and break ties otherwise.
    half = len(X) // 2
    among_others = model.predict(np.concatenate([X[:half], X[[0] * (len(X) - half)]]))[:half]
    _require(np.array_equal(among_others, first[-1][:half]), "a label depends on the other rows")
    _require(np.shape(model.predict(X[:1])) == (1,), "a single row does not get a single label")
    _require(np.array_equal(deepcopy(model).predict(X), first[-1]), "a copy predicts differently")

    # The used model goes in, so this also shows that a second fit starts afresh. Its labels,
    # taken as the truth, score 1 only if every prediction is as it was under the real ones.
    relabelled = tuple(
        _with_other_labels(domain, labels, budget)
        for domain, labels in zip(stream.domains, first, strict=True)
    )
    scores = evaluate(model, replace(stream, domains=relabelled), labels_per_domain=budget)
    _require(scores.online == 1, "a second fit, with other evaluation labels, differs")


def _follow(
    model: Any, stream: Stream, budget: int, disturb: Callable[[Any, np.ndarray], None]
) -> np.ndarray:
    fit_on(model, stream)
    predictions = []
    for domain in stream.domains:
        disturb(model, domain.X_test)
        adapt_to(model, domain, budget)
        disturb(model, domain.X_test)
        predictions.append(model.predict(domain.X_test))
    return np.array(predictions)


def _predict_elsewhere(model: Any, X: np.ndarray) -> None:
    model.predict(np.flip(X, axis=-1).copy())


def _with_other_labels(domain: Domain, y_test: np.ndarray, budget: int) -> Domain:
    y = domain.y if budget else np.random.default_rng(SEED).permutation(domain.y)
    return replace(domain, y=y, y_test=y_test)


def _require(holds: bool | np.bool_, fault: str) -> None:
    if not holds:
        raise AssertionError(f"The method breaks the protocol: {fault}.")


def _small_table() -> Stream:
    stream = moons(
        n_steps=N_WARMUP + N_ONLINE, degrees=8, n_source=N_SOURCE, batch_size=BATCH_SIZE, noise=0.25
    )
    names = np.array(["upper", "lower"])
    online = [replace(d, y=names[d.y], y_test=names[d.y_test]) for d in stream.domains[N_WARMUP:]]
    return Stream("table", stream.X, names[stream.y], tuple(online), (*stream.targets[:N_WARMUP],))


def _small_images() -> Stream:
    bundled, ends = load_digits(), N_SOURCE + BATCH_SIZE * np.arange(N_WARMUP + N_ONLINE + 1)
    images = ndimage.zoom(15 * bundled.images[: ends[-1]], (1, 3.5, 3.5), order=1).astype(np.uint8)
    batches = (
        (str(step), rotate_images(images[rows], 6 * step), bundled.target[rows])
        for step, rows in enumerate(np.split(np.arange(ends[-1]), ends[:-1]))
    )
    return from_batches("images", batches, n_warmup=N_WARMUP)
