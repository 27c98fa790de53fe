"""The tables of docs/tracking.md.

    python benchmarks/tracking.py {accuracy,ablation,unseen,health,speed}

accuracy, ablation and health read the public streams from CDOT_DATA. No seed used here was used to
design the default.
"""

import argparse
import resource
import time
import warnings
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
from sklearn.base import clone
from tracking_streams import DRIFTING, JUMPS, UNDRIFTED, clusters

import cdot
from cdot.benchmark.registry import BUILT_IN
from cdot.tracking import mixture, motion, registration, resting, selection, source, track

FIRST_SEED = 3000
FILES = ["2CDT", "1CSurr", "4CRE-V1", "5CVT", "UG_2C_2D", "MG_2C_2D", "GEARS_2C_2D"]
FILES += ["keystroke", "gas", "weather"]
# On a file, a seed only shuffles the rows of each batch.
N_SEEDS = {"moons": 20, "moons-long": 20, **dict.fromkeys(FILES, 1), "mnist-pixels": 10}


def seeds(count):
    return range(FIRST_SEED, FIRST_SEED + count)


def header(*names):
    print("|", " | ".join(names), "|\n|---|" + "--:|" * (len(names) - 1))


def line(name, values):
    cells = [f"{value:.1f}" if isinstance(value, float) else str(value) for value in values]
    print("|", " | ".join([name, *cells]), "|", flush=True)


@cache
def stream(name, seed):
    if name == "moons, mixed units":
        plain, units = stream("moons", seed), np.array([1e4, 1e-3])
        domains = [replace(d, X=d.X * units, X_test=d.X_test * units) for d in plain.domains]
        return replace(plain, X=plain.X * units, domains=tuple(domains))
    if name == "moons, 150 steps":
        return cdot.datasets.moons(n_steps=150, random_state=seed)
    if make := (UNDRIFTED | DRIFTING).get(name):
        return make(np.random.default_rng(seed))
    return cdot.datasets.load(name, random_state=seed)


def follow(model, data):
    """Per cent correct on each domain after adapting to it, and the model at the end."""
    model = clone(model).fit(data.X, data.y)
    return 100 * np.array([model.adapt(d.X).score(d.X_test, d.y_test) for d in data.domains]), model


def mean_accuracy(model, name, n_seeds):
    return np.mean([follow(model, stream(name, seed))[0].mean() for seed in seeds(n_seeds)])


def accuracy():
    header("Stream", *BUILT_IN)
    for name, count in N_SEEDS.items():
        line(name, [baseline_accuracy(method, name, count) for method in BUILT_IN])
    print(f"Moons in mixed units: {mean_accuracy(cdot.CDOT(), 'moons, mixed units', 20):.1f}")


def baseline_accuracy(method, name, n_seeds):
    """The group lasso is slow and keeps no state, so of a long stream it gets every fifth batch."""
    model, data = BUILT_IN[method].estimator, stream(name, FIRST_SEED)
    if method == "ot-group-lasso" and len(data.domains) > 50:
        return follow(model, replace(data, domains=data.domains[2::5]))[0].mean()
    return mean_accuracy(model, name, n_seeds)


def ablation():
    def without(owner, name, stand_in):
        return lambda: patch.object(owner, name, stand_in)

    variants = {
        "the default": nullcontext,
        "no momentum": without(motion.Momentum, "is_useful", False),
        "no linear motion": without(motion, "_outnumber_dimensions", lambda *_: False),
        "no way back to the source's shape": without(track, "affine_image", lambda *_: None),
        "one part a class": without(selection, "PARTS", (1,)),
        "covariances never renewed": without(mixture.Mixture, "renewed", lambda self, *_: self),
        "no logarithms": without(selection.Space, "fit", never_logarithmic),
        "no transport: each row to its likeliest part": without(registration, "ROUGH_TOL", np.inf),
        "class shares fixed": without(registration, "PLAINLY_OTHER_SHARES", np.inf),
        "no recalibration": without(resting, "recalibrated", never_fits),
        "the source never holds": without(resting, "simplest_account", lambda *_: None),
        "every source taken as clustered": without(source.Source, "clustered", True),
    }
    names = ["moons, 150 steps", "4CRE-V1", "keystroke", "gas", "weather", "mnist-pixels"]
    names += ["swinging shares", "breast cancer, ageing sensors"]
    counts = dict.fromkeys(names, 1) | {"moons, 150 steps": 12}
    header("Variant", *names)
    for title, change in variants.items():
        with change():
            line(title, [mean_accuracy(cdot.CDOT(), name, counts[name]) for name in names])
    line("`time_reg=0`", [mean_accuracy(cdot.CDOT(time_reg=0), n, counts[n]) for n in names])


def never_logarithmic(rows, *, shared_scale, logarithmic, fit=selection.Space.fit):
    return fit(rows, shared_scale=shared_scale, logarithmic=False)


def never_fits(source, batch):
    return replace(resting.at_rest(source, batch), fits=False)


def unseen():
    header("Stream", "5-NN", "Logistic", "Default", "Worst seed, against the better")
    models = [BUILT_IN[name].estimator for name in ("source-only", "source-only-logistic", "cdot")]
    for name in UNDRIFTED | DRIFTING:
        scores = np.array(
            [[follow(model, stream(name, seed))[0].mean() for model in models] for seed in seeds(5)]
        )
        worst = (scores[:, 2] - scores[:, :2].max(axis=1)).min()
        line(name, [*scores.mean(axis=0), f"{worst:+.1f}"])


def one_jump(make, seed):
    """Accuracy before a jump, after it and after five labels a class, and if it was flagged."""
    rng = np.random.default_rng(seed)
    (draw, n_source, size), step = make(rng), int(rng.integers(2, 8))
    warmup = (draw(size, earlier, False)[0] for earlier in range(1, step))
    model = cdot.CDOT().fit(*draw(n_source, 0, False), warmup=warmup)
    before = model.score(*draw(1000, step - 1, False))
    (X, y), test = draw(size, step, True), draw(1000, step, True)
    after = model.adapt(X).score(*test)
    flagged = [report.status for report in model.history_[-2:]] == ["ok", "uncertain"]
    known, asked = np.full(size, None), model.suggest_labels(X, 5 * len(model.classes_))
    known[asked] = y[asked]
    return 100 * before, 100 * after, 100 * model.correct(X, known).score(*test), flagged


def health():
    header("Jumps", "Count", "Flagged", "Before", "After", "With labels", "Back within 3 points")
    for name, make in JUMPS.items():
        runs = np.array([one_jump(make, seed) for seed in seeds(20 if name == "digits" else 60)])
        costly = runs[runs[:, 0] - runs[:, 1] >= 20]
        back = (costly[:, 2] >= costly[:, 0] - 3).sum()
        line(name, [len(costly), int(costly[:, 3].sum()), *costly[:, :3].mean(axis=0), back])

    # A step is well tracked if its accuracy is within 10 points of the first step's.
    n_good = n_flagged = 0
    for name, count in (N_SEEDS | dict.fromkeys(UNDRIFTED | DRIFTING, 3)).items():
        for seed in seeds(count):
            scores, model = follow(cdot.CDOT(), stream(name, seed))
            good = scores > scores[0] - 10
            flags = good & [report.status == "uncertain" for report in model.history_]
            n_good, n_flagged = n_good + good.sum(), n_flagged + flags.sum()
            if flags.any():
                print(f"{name}, seed {seed}: {flags.sum()} flagged; {model.history_[-1].reason}")
    print(f"Flagged: {n_flagged} of {n_good} well-tracked steps ({n_flagged / n_good:.1%})")


def timed(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def drifting_classes(d):
    rng = np.random.default_rng(FIRST_SEED)
    centres, velocity = rng.normal(0, [[[4]], [[1.5]]], (2, 10, d)) / np.sqrt(d)
    return clusters(rng, lambda step: centres + step * velocity)


def speed():
    draw = drifting_classes(32)
    X, y = draw(100_000, 0)
    for size in (100_000, 1_000_000):
        (fitting, model), (batch, truth) = timed(cdot.CDOT().fit, X, y), draw(size, 1)
        cdot.fit_sequence(X[:500], y[:500], [batch[:100]])  # compiles the solver
        seconds, score = timed(lambda: model.adapt(batch).score(batch, truth))  # noqa: B023
        print(f"100,000 x 32: fit {fitting:.1f} s; {size:,} rows {seconds:.2f} s, {score:.2%}")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")
    batch, truth = batch[:100_000], truth[:100_000]
    scores = [
        cdot.CDOT(max_rows=rows).fit(X, y, [batch]).score(batch, truth) for rows in (5000, 100_000)
    ]
    print("100,000 rows, sampled and all: {:.2%} and {:.2%}".format(*scores))

    moons = cdot.datasets.moons(n_steps=1000, n_test=2, random_state=FIRST_SEED)
    model = cdot.CDOT().fit(moons.X, moons.y)
    steps = 1e3 * np.array([timed(model.adapt, batch)[0] for batch in moons.targets])
    early, late = np.median(steps[5:25]), np.median(steps[-20:])
    print(f"500 x 50: {early:.1f} ms a step near the 10th batch, {late:.1f} ms near the 1,000th")

    from ot.da import SinkhornL1l2Transport

    draw = drifting_classes(64)
    (X, y), batches = draw(1000, 0), [draw(1000, step)[0] for step in range(1, 6)]
    ours, _ = timed(cdot.fit_sequence, X, y, batches)
    start = time.perf_counter()
    for batch in batches:
        X = SinkhornL1l2Transport().fit(Xs=X, ys=y, Xt=batch).transform(Xs=X)
    theirs = time.perf_counter() - start
    print(f"1,000 x 1,000 x 64, 5 steps: {ours:.2f} s with fit and labels, POT {theirs:.2f} s")


if __name__ == "__main__":
    tables = {table.__name__: table for table in (accuracy, ablation, unseen, health, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    # Lost tracks are counted, and the baselines' solvers warn at settings that are their own.
    warnings.simplefilter("ignore")
    tables[parser.parse_args().table]()
