"""The PCAda paper's Figures 3, 4 and 5, on Rotated MNIST.

    python examples/pcada_figures.py [folder] [seeds]

The margin is varied in meta-testing, on one meta-trained model a seed.
"""

import sys
from copy import deepcopy
from pathlib import Path

import numpy as np

import cdot
import pcada

MARGINS = (0.0, 0.1, 0.2, 0.4, 0.8)


def follow(model, stream):
    """Adapt through the online domains, and return the mean accuracy on them."""
    return np.mean([model.adapt(d.X).score(d.X_test, d.y_test) for d in stream.domains])


def draw_masks_and_features(model, stream, folder):
    angles = stream.protocol["warmup_angles"]
    domains = {f"{angle}°": X[:256] for angle, X in zip(angles, stream.warmup, strict=True)}
    domains = dict(list(domains.items())[::4]) | {
        d.name: d.X_test[:256] for d in stream.domains[::2]
    }
    pcada.plot.masks(model, domains).savefig(folder / "masks.png", dpi=100)
    models = {
        "Source only": pcada.SourceOnly(),
        "PCAda": model,
        "DriftAdapter": pcada.DriftAdapter(),
    }
    for other in models.values():
        if other is not model:
            other.fit(stream.X, stream.y, stream.warmup)
    pcada.plot.features(models, domains).savefig(folder / "features.png", dpi=100)


def main(folder="figures", seeds=3):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    accuracies = {margin: [] for margin in MARGINS}
    for seed in range(int(seeds)):
        stream = cdot.datasets.load("rotated-mnist", seed)
        model = pcada.PCAda(random_state=seed).fit(stream.X, stream.y, stream.warmup)
        if seed == 0:
            draw_masks_and_features(model, stream, folder)
        for margin in MARGINS:
            trial = deepcopy(model).set_params(margin=margin)
            accuracy = follow(trial, stream)
            accuracies[margin].append(accuracy)
            accepted = np.mean([step.figures["accepted"] for step in trial.history_])
            print(f"seed {seed}, margin {margin}: {accuracy:.1%} right, {accepted:.0%} accepted")
    pcada.plot.sensitivity(accuracies).savefig(folder / "margin.png", dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
