"""The paper's Figure 4: objective against time for both solvers, at a high and a low `reg`.

python examples/paper_figure_4.py [figure.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import cdot

WEIGHTS = {"class_reg": 0.5, "time_reg": 1.0}
STEPS = 0.1, 0.3, 1.0, 3.0
# The constant step is chosen on one stream and shown on another.
TUNING_SEED, SHOWN_SEED = 1, 100
CLOSE = 1e-6


def solve(seed, reg, **options):
    stream = cdot.datasets.moons(n_steps=1, batch_size=500, random_state=seed)
    clouds = stream.X, stream.domains[0].X
    return cdot.solve(*clouds, stream.y, reg, **WEIGHTS, **({"tol": 1e-5} | options))


def curve(seed, reg, **options):
    """Milliseconds, and the objective's distance from the optimum as a share of the first."""
    trace = solve(seed, reg, **options).trace
    excess = np.abs(trace.objective - solve(seed, reg, tol=1e-7).trace.objective[-1])
    return 1e3 * trace.seconds, excess / excess[0]


def arrival(milliseconds, excess):
    """When the curve gets close for good."""
    far = np.flatnonzero(excess > CLOSE)[-1]
    return milliseconds[far + 1] if far + 1 < len(excess) else np.inf


def main(path="paper_figure_4.png"):
    solve(TUNING_SEED, reg=1.0, tol=1e-7), solve(TUNING_SEED, reg=1.0)  # compiles the kernels
    figure, row = plt.subplots(1, 2, figsize=(11, 4), sharey=True, layout="constrained")
    for axes, reg in zip(row, (0.5, 0.05), strict=True):
        step = min(STEPS, key=lambda step, reg=reg: arrival(*curve(TUNING_SEED, reg, step=step)))
        solvers = {
            "forward-backward": {},
            f"forward-backward, constant step {step:g}": {"step": step},
            "CGS": {"method": "cgs"},
        }
        for name, options in solvers.items():
            milliseconds, excess = curve(SHOWN_SEED, reg, **options)
            axes.loglog(milliseconds, excess, label=name)
            print(f"reg {reg}, {name}: {arrival(milliseconds, excess):.1f} ms")
        axes.set(title=f"reg = {reg}", xlabel="milliseconds", ylim=(CLOSE / 10, 3))
        axes.legend(loc="lower left")
    row[0].set_ylabel("objective above the optimum, relative")
    figure.savefig(path, dpi=120)


if __name__ == "__main__":
    main(*sys.argv[1:])
