"""The source's classifier: ours, or the user's."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray
from scipy.optimize import nnls
from sklearn import config_context
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from .features import Encoding, Rows
from .monitor import Baseline
from .probability import brier_losses, reweighted, sharpened, softmax
from .sampling import folds, stratified_sample
from .trees import Trees

N_TREES = 100
# Boosting fits a tree a class in each round, over every feature. It is tried with at least so many
# rows a class, and at most so many features times classes.
BOOSTING_ROWS, BOOSTING_WIDTH = 100, 4000


@dataclass(frozen=True)
class Labelled:
    """Encoded rows, their class codes, and how much each counts."""

    features: NDArray
    labels: NDArray
    weights: NDArray

    def __getitem__(self, chosen: Any) -> "Labelled":
        return Labelled(self.features[chosen], self.labels[chosen], self.weights[chosen])

    def __add__(self, other: "Labelled") -> "Labelled":
        return Labelled(
            *map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True))
        )

    @property
    def uneven_weights(self) -> NDArray | None:
        """Trees are fitted faster with none."""
        return self.weights if np.ptp(self.weights) else None

    @property
    def shares(self) -> NDArray:
        return np.bincount(self.labels, self.weights) / self.weights.sum()


@dataclass(frozen=True)
class Member:
    """One classifier of the ensemble, as ``trees(x) + x @ slopes + intercepts``.

    That is its logits, or its probabilities if it has no `intercepts`. `correction` multiplies
    them, to undo the class shares of a stratified sample.
    """

    correction: NDArray
    trees: Trees | None = None
    slopes: NDArray | None = None
    intercepts: NDArray | None = None

    def proba(self, features: NDArray) -> NDArray:
        scores = features @ self.slopes if self.trees is None else self.trees(features)
        proba = scores if self.intercepts is None else softmax(scores + self.intercepts)
        return reweighted(proba, self.correction)


def fit_forest(data: Labelled, shares: NDArray, seed: int) -> tuple[Member, NDArray]:
    """A random forest, and its out-of-bag probabilities."""
    trees, votes = [], np.tile(1e-6 * data.shares, (len(data.labels), 1))
    for tree, draws in _bagged_trees(data, seed, N_TREES):
        trees.append(tree)
        votes[draws == 0] += tree.predict(data.features[draws == 0])
    correction = shares / data.shares
    return Member(correction, Trees.of_forest(trees)), reweighted(votes, correction)


def _bagged_trees(data: Labelled, seed: int, n_trees: int) -> list[tuple[Any, NDArray]]:
    """The trees of a random forest (Breiman 2001), each with how often it drew each row.

    They are those of ``RandomForestClassifier(n_trees, random_state=seed)``, which spends longer
    cloning and checking a small tree than growing it.
    """
    n_rows, weights, rng, bagged = len(data.labels), data.uneven_weights, RandomState(seed), []
    chances = None if weights is None else weights / weights.sum()
    with config_context(skip_parameter_validation=True, assume_finite=True):
        for tree_seed in [rng.randint(2**31 - 1) for _ in range(n_trees)]:
            rng.seed(tree_seed)
            draws = np.bincount(rng.choice(n_rows, n_rows, p=chances), minlength=n_rows)
            rng.seed(tree_seed)
            tree = DecisionTreeClassifier(max_features="sqrt", random_state=rng)
            tree.fit(data.features, data.labels, draws, check_input=False)
            bagged.append((tree.tree_, draws))
    return bagged


def fit_logistic(data: Labelled, shares: NDArray) -> Member:
    # One gross outlier would stall the optimiser.
    features = np.clip(data.features, -100, 100).astype(float)
    model = LogisticRegression(max_iter=200, tol=3e-4).fit(features, data.labels, data.weights)
    slopes, intercepts = (
        _a_row_a_class(each, len(shares)) for each in (model.coef_, model.intercept_)
    )
    return Member(shares / data.shares, slopes=slopes.T.copy(), intercepts=intercepts)


def fit_boosting(data: Labelled, shares: NDArray, seed: int, n_bins: int = 255) -> Member:
    can_stop_early = len(data.labels) > 10_000 and np.bincount(data.labels).min() > 10
    model = HistGradientBoostingClassifier(
        max_bins=n_bins, early_stopping=can_stop_early, random_state=seed
    )
    model.fit(data.features, data.labels, data.uneven_weights)
    trees, first = Trees.of_boosting(model), data.features[:1]
    logits = _a_row_a_class(model.decision_function(first).ravel(), len(shares))
    return Member(shares / data.shares, trees, intercepts=logits - trees(first)[0])


def _a_row_a_class(coefficients: NDArray, n_classes: int) -> NDArray:
    """For two classes, scikit-learn gives only the second one's."""
    return np.concatenate([0 * coefficients, coefficients])[-n_classes:]


@dataclass(frozen=True)
class Ensemble:
    """A weighted mean of a random forest, logistic regression and, if it helps, boosting.

    Its probabilities are calibrated once they are raised to the power `sharpness`.
    """

    encoding: Encoding
    members: tuple[Member, ...]
    blend: NDArray
    sharpness: float = 1.0

    @classmethod
    def fit(
        cls, encoding: Encoding, data: Labelled, shares: NDArray, max_rows: int, seed: int
    ) -> tuple[Self, NDArray, Baseline]:
        """Stack on held-out rows. The forest, whose size grows with its rows, sees `max_rows`.

        Also returns the positions of those rows, and how the ensemble fared on held-out ones.
        """
        chosen = stratified_sample(data.labels, max_rows, np.random.default_rng(seed))
        sample = data[chosen]
        with _quietly():
            forest, out_of_bag = fit_forest(sample, shares, seed)
            tested, held_out = _cross_validate(sample, shares, out_of_bag, seed)
            labels = sample.labels[tested]
            weights = sample.weights[tested] * (shares / sample.shares)[labels]
            blend = stack(held_out, labels, weights)
            members = [forest, fit_logistic(data, shares)]
            if blend[2:].any():
                members.append(fit_boosting(data, shares, seed))
        proba = np.tensordot(blend, held_out, 1)
        powers = (1.0, 1.5, 2.0, 3.0)
        sharpness = min(powers, key=lambda p: weights @ brier_losses(sharpened(proba, p), labels))
        ensemble = cls(encoding, tuple(members), blend[: len(members)], sharpness)
        return ensemble, chosen, Baseline.of(proba, labels, weights)

    def retrained(self, data: Labelled, n_trees: int = N_TREES) -> Self:
        with _quietly():
            trees = Trees.of_forest([tree for tree, _ in _bagged_trees(data, 0, n_trees)])
            forest = Member(np.ones(len(data.shares)), trees)
            members = forest, fit_logistic(data, data.shares)
        return replace(self, members=members, blend=np.full(2, 0.5))

    def proba(self, rows: Rows) -> NDArray:
        return self.encoded_proba(self.encoding(rows.values))

    def encoded_proba(self, features: NDArray) -> NDArray:
        terms = zip(self.blend, self.members, strict=True)
        return np.sum([weight * member.proba(features) for weight, member in terms if weight], 0)

    def margins(self, values: NDArray, labels: NDArray) -> NDArray:
        """How far the logistic model puts each row on its label's side of the boundaries."""
        logistic = self.members[1]
        logits = np.log(logistic.proba(self.encoding(values)) + 1e-38)
        return logits[np.arange(len(labels)), labels] - logits.mean(axis=1)

    def uncertainty(self, rows: Rows) -> float:
        """The error rate that the forest expects, or less where the logistic model agrees.

        Under drift a linear model only gets surer, so it cannot judge alone. A forest loses some
        confidence to any column that moves, even one that the rule does not need.
        """
        features = self.encoding(rows.values)
        forest, logistic = (member.proba(features) for member in self.members[:2])
        return float(1 - np.maximum(forest, (forest + logistic) / 2).max(axis=1).mean())


def _cross_validate(
    data: Labelled, shares: NDArray, out_of_bag: NDArray, seed: int
) -> tuple[NDArray, NDArray]:
    """Which rows were held out, and each member's probabilities for them. 1,000 are enough.

    Boosting is slow, so it is tried with coarse bins, and dropped once it falls plainly behind.
    """
    tested, proba = np.zeros(len(data.labels), dtype=bool), np.array([out_of_bag] * 3)
    boosts = len(tested) >= BOOSTING_ROWS * len(shares)
    boosts &= data.features.shape[1] * len(shares) <= BOOSTING_WIDTH
    for train, test in folds(data.labels):
        if tested.sum() >= 1000:
            break
        tested |= test
        proba[1, test] = fit_logistic(data[train], shares).proba(data.features[test])
        if boosts:
            proba[2, test] = fit_boosting(data[train], shares, seed, 63).proba(data.features[test])
            errors = (proba[:, tested].argmax(axis=2) != data.labels[tested]).sum(axis=1)
            boosts = errors[2] <= errors.min() + np.sqrt(errors[2])
    return tested, proba[: 2 + boosts, tested]


def stack(held_out: NDArray, labels: NDArray, weights: NDArray) -> NDArray:
    """The members' weights: as near to half forest and half logistic as the held-out rows allow.

    That even blend is robust to drift. It moves toward the least-squares one (stacking, Breiman
    1996) until its Brier loss is within 0.002 of the least. The loss is of sharpened
    probabilities, so that a forest is judged by its mistakes and not by its underconfidence.
    """
    scale = np.sqrt(weights)[:, None]
    truth = np.eye(held_out.shape[2])[labels]
    best = nnls((held_out * scale).reshape(len(held_out), -1).T, (truth * scale).ravel())[0] + 1e-9
    even = (np.arange(len(held_out)) < 2) / 2
    blends = np.linspace(even, best / best.sum(), 6)
    blended = (sharpened(np.tensordot(b, held_out, 1), 3) for b in blends)
    losses = np.array([weights @ brier_losses(proba, labels) for proba in blended])
    blend = blends[np.argmax(losses <= min(losses) + 0.002 * weights.sum())]
    blend[blend < 0.03] = 0
    return blend / blend.sum()


@contextmanager
def _quietly() -> Iterator[None]:
    """Stacking judges each member as it is, and the user could do nothing about a warning."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        warnings.filterwarnings("ignore", "The number of unique classes")
        yield


@dataclass(frozen=True)
class UserClassifier:
    """The user's fitted classifier. `order` sorts its classes as ours are sorted.

    `correction` multiplies its probabilities, if it had to be fitted on a stratified sample.
    `threshold` is the probability at which it names the second of two classes, if that is not 0.5.
    `added` are the positions among our classes of those that it has never met.
    """

    model: Any
    classes: NDArray
    order: NDArray
    correction: NDArray | None = None
    threshold: float | None = None
    added: tuple[int, ...] = ()

    @classmethod
    def fit(cls, classifier: Any, rows: Rows, classes: NDArray, labels: NDArray) -> Self:
        model = clone(classifier).fit(rows.as_given, classes[labels])
        theirs = np.asarray(getattr(model, "classes_", classes)).tolist()
        if set(theirs) != set(classes.tolist()):
            raise ValueError(
                f"The classifier knows the classes {theirs}, but the source has "
                f"{classes.tolist()}. The two must have the same classes."
            )
        fitted = cls(model, classes, np.array([theirs.index(each) for each in classes.tolist()]))
        if len(classes) > 2:
            return fitted
        some = rows[:: 1 + len(rows) // 5000]
        proba, named = fitted.proba(some)[:, 1], model.predict(some.as_given) == classes[1]
        if (named == (proba > 0.5)).all():
            return fitted
        edges, count = np.r_[0, np.sort(proba), 1], (~named).sum()
        return replace(fitted, threshold=float(edges[count : count + 2].mean()))

    def codes(self, proba: NDArray) -> NDArray:
        """The likeliest class, by its own threshold."""
        if self.threshold is None:
            return proba.argmax(axis=1)
        cuts = np.full(proba.shape[1], 0.5)
        cuts[np.delete(np.arange(len(cuts)), self.added)] = 1 - self.threshold, self.threshold
        return (proba / np.maximum(cuts, 1e-12)).argmax(axis=1)

    def proba(self, rows: Rows) -> NDArray:
        """A classifier with no probabilities gives all to its one answer."""
        if not hasattr(self.model, "predict_proba"):
            return 1.0 * (np.asarray(self.model.predict(rows.as_given))[:, None] == self.classes)
        proba = np.asarray(self.model.predict_proba(rows.as_given), dtype=float)[:, self.order]
        return proba if self.correction is None else reweighted(proba, self.correction)
