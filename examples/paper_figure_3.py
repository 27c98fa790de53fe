"""The paper's Figure 3: the mapped source (coloured) over each batch (black), as the moons turn.

python examples/paper_figure_3.py [figure.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import cdot

# The settings that paper_figure_2.py chooses for the sequential cost.
VARIANTS = {
    "class": {"reg": 0.64, "class_reg": 0.13, "time_reg": 0},
    "time": {"reg": 0.64, "class_reg": 0, "time_reg": 0.31},
    "both": {"reg": 0.59, "class_reg": 0.5, "time_reg": 0.58},
}


def spread_in_classes(points, labels):
    return np.sqrt(sum(points[labels == label].var(axis=0).sum() for label in np.unique(labels)))


def main(path="paper_figure_3.png"):
    stream = cdot.datasets.moons()
    shape = len(VARIANTS), len(stream.domains)
    figure, grid = plt.subplots(*shape, figsize=(18, 5.8), layout="constrained")
    for row, (name, weights) in zip(grid, VARIANTS.items(), strict=True):
        result = cdot.fit_sequence(stream.X, stream.y, stream.targets, preset="paper", **weights)
        for axes, mapped, domain in zip(row, result.mapped, stream.domains, strict=True):
            axes.scatter(*domain.X.T, s=5, color="black")
            axes.scatter(*mapped.T, s=8, c=[f"C{label}" for label in result.mapped_labels])
            axes.set(title=domain.name, xticks=[], yticks=[])
            axes.set_aspect("equal", adjustable="datalim")
        row[0].set_ylabel(name)
        kept = [
            spread_in_classes(mapped, stream.y) / spread_in_classes(stream.X, stream.y)
            for mapped in result.mapped
        ]
        print(f"{name}: share of each class's spread kept, by step:", np.round(kept, 2))
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
