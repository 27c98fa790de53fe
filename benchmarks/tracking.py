"""The tables of docs/accuracy.md.

    python benchmarks/tracking.py {accuracy,ablation,unseen,health,speed}

accuracy, ablation and health read the public streams from CDOT_DATA. No seed used here was used to
design the default. benchmarks/real_streams.py has the tables on the suite of real streams.
"""

import argparse
import resource
import warnings
from dataclasses import replace
from functools import cache, partial

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from stopwatch import timed
from tracking_streams import DRIFTING, JUMPS, UNDRIFTED, clusters

import cdot
from cdot.benchmark.registry import BUILT_IN
from cdot.tracking import Settings

FIRST_SEED = 3000
METHODS = ["source-only-vote", "self-training", "standardise", "cdot"]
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
    header("Stream", *METHODS)
    for name, count in N_SEEDS.items():
        line(name, [mean_accuracy(BUILT_IN[method].estimator, name, count) for method in METHODS])
    print(f"Moons in mixed units: {mean_accuracy(cdot.CDOT(), 'moons, mixed units', 20):.1f}")


def ablation():
    """The pieces that serve a steady motion. benchmarks/real_streams.py has the others."""
    names = ["moons-long", "4CRE-V1", "swinging shares"]
    header("Pieces", *names)
    for without in ((), ("moving mixture",), ("momentum",), ("components",), ("class shares",)):
        model = cdot.CDOT(settings=Settings(without=without))
        scores = [mean_accuracy(model, name, 1) for name in names]
        line(f"without {without[0]}" if without else "all", scores)


def unseen():
    header("Stream", "Not adapted", "Default")
    models = [BUILT_IN[name].estimator for name in ("source-only-vote", "cdot")]
    for name in UNDRIFTED | DRIFTING:
        scores = np.array(
            [[follow(model, stream(name, seed))[0].mean() for model in models] for seed in seeds(2)]
        )
        line(name, scores.mean(axis=0))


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
    for name, count in (dict.fromkeys([*FILES, *UNDRIFTED, *DRIFTING], 1) | {"moons": 20}).items():
        for seed in seeds(count):
            scores, model = follow(cdot.CDOT(), stream(name, seed))
            good = scores > scores[0] - 10
            flags = good & [report.status == "uncertain" for report in model.history_]
            n_good, n_flagged = n_good + good.sum(), n_flagged + flags.sum()
            if flags.any():
                print(f"{name}, seed {seed}: {flags.sum()} flagged; {model.history_[-1].reason}")
    print(f"Flagged: {n_flagged} of {n_good} well-tracked steps ({n_flagged / n_good:.1%})")


def drifting_classes(d):
    rng = np.random.default_rng(FIRST_SEED)
    centres, velocity = rng.normal(0, [[[4]], [[1.5]]], (2, 10, d)) / np.sqrt(d)
    return clusters(rng, lambda step: centres + step * velocity)


def speed():
    draw = drifting_classes(32)
    X, y = draw(100_000, 0)
    for size in (100_000, 1_000_000):
        (fitting, model), (batch, truth) = timed(partial(cdot.CDOT().fit, X, y)), draw(size, 1)
        cdot.fit_sequence(X[:500], y[:500], [batch[:100]])  # compiles the solver
        seconds, score = timed(lambda: model.adapt(batch).score(batch, truth))  # noqa: B023
        print(f"100,000 x 32: fit {fitting:.1f} s; {size:,} rows {seconds:.2f} s, {score:.2%}")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")

    moons = cdot.datasets.moons(n_steps=300, n_test=2, random_state=FIRST_SEED)
    model = cdot.CDOT().fit(moons.X, moons.y)
    steps = 1e3 * np.array([timed(partial(model.adapt, batch))[0] for batch in moons.targets])
    early, late = np.median(steps[5:25]), np.median(steps[-20:])
    print(f"500 x 50: {early:.1f} ms a step near the 10th batch, {late:.1f} ms near the 300th")

    X, y = draw(5000, 0)
    for mine in (RandomForestClassifier(), HistGradientBoostingClassifier(), LogisticRegression()):
        frozen, ratios = FrozenEstimator(mine.fit(X, y)), []
        for step in (0, 1):
            batch = draw(100_000, step)[0]
            model = cdot.CDOT(classifier=frozen).fit(X, y, [batch])
            ours, theirs = (
                min(timed(partial(m.predict, batch))[0] for _ in range(3)) for m in (model, mine)
            )
            ratios.append(f"{ours / theirs:.1f}x")
        print(f"predict over {type(mine).__name__}: {ratios[0]} undrifted, {ratios[1]} drifted")


if __name__ == "__main__":
    tables = {table.__name__: table for table in (accuracy, ablation, unseen, health, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    # Lost tracks are counted, and the baselines' solvers warn at settings that are their own.
    warnings.simplefilter("ignore")
    tables[parser.parse_args().table]()
