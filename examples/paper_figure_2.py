"""The paper's Figure 2: accuracy against angle, for each regularizer and each cost.

    python examples/paper_figure_2.py [figure.png]

Each variant tries the same number of settings on three seeds, and is reported on twenty others.
"""

import itertools
import sys
import warnings

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import qmc
from sklearn.exceptions import ConvergenceWarning

import cdot

REGULARIZERS = {
    "time": ["time_reg"],
    "class": ["class_reg"],
    "both": ["class_reg", "time_reg"],
    "neither": [],
}
RANGES = {"reg": (0.05, 2), "class_reg": (0.03, 10), "time_reg": (0.1, 10)}
N_SETTINGS = 32
TUNING_SEEDS, REPORTED_SEEDS = range(100, 103), range(20)


def accuracies(seeds, **params):
    """Per cent correct, as (seeds, angles)."""
    rows = []
    for seed in seeds:
        stream = cdot.datasets.moons(random_state=seed)
        model = cdot.CDOT("paper", **params).fit(stream.X, stream.y)
        rows.append([model.adapt(d.X).score(d.X_test, d.y_test) for d in stream.domains])
    return 100 * np.array(rows)


def settings(weights):
    """Points spread evenly over the logarithms of `reg` and the given weights."""
    names = ["reg", *weights]
    low, high = np.log([RANGES[name] for name in names]).T
    points = np.exp(qmc.scale(qmc.Sobol(len(names), seed=0).random(N_SETTINGS), low, high))
    off = {"class_reg": 0, "time_reg": 0}
    return [off | dict(zip(names, point.round(2).tolist(), strict=True)) for point in points]


def tune(weights, cost):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return max(
            settings(weights), key=lambda each: accuracies(TUNING_SEEDS, cost=cost, **each).mean()
        )


def main(path="paper_figure_2.png"):
    figure, axes = plt.subplots(figsize=(7, 4.2), layout="constrained")
    print("| Cost | Regularizer | reg | class_reg | time_reg | Mean | At 180° |")
    for cost, (colour, name) in itertools.product(
        ("sequential", "static"), enumerate(REGULARIZERS)
    ):
        best = tune(REGULARIZERS[name], cost)
        curve = accuracies(REPORTED_SEEDS, cost=cost, **best).mean(axis=0)
        weights = " | ".join(f"{best[weight]:g}" for weight in RANGES)
        print(f"| {cost} | {name} | {weights} | {curve.mean():.1f} | {curve[-1]:.1f} |", flush=True)
        style = "o-" if cost == "sequential" else "x--"
        axes.plot(18 * np.arange(1, 11), curve, style, color=f"C{colour}", label=f"{name}, {cost}")
    print(f'preset="paper" as it comes: {accuracies(REPORTED_SEEDS).mean():.1f}')
    axes.set(xlabel="Angle (degrees)", ylabel="Accuracy (%)", xticks=range(18, 181, 18))
    axes.legend()
    figure.savefig(path, dpi=150)


if __name__ == "__main__":
    main(*sys.argv[1:])
