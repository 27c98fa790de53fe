"""The paper's Figure 4: objective against time for both solvers, at a high and a low `reg`.

python examples/paper_figure_4.py [figure.png]
"""

import sys
import warnings

import matplotlib.pyplot as plt
import numpy as np

import cdot

WEIGHTS = {"class_reg": 0.5, "time_reg": 1.0}
STEPS = 0.1, 0.3, 1.0, 3.0, 10.0
# The constant step is chosen on one stream and shown on another.
TUNING_SEED, SHOWN_SEED = 1, 100
CLOSE = 1e-4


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
    """The time and the iteration at which the curve gets close for good."""
    close = np.flatnonzero(excess > CLOSE)[-1] + 1
    return (milliseconds[close], close) if close < len(excess) else (np.inf, np.inf)


def main(path="paper_figure_4.png"):
    solve(TUNING_SEED, reg=1.0, tol=1e-7), solve(TUNING_SEED, reg=1.0)  # compiles the kernels
    figure, row = plt.subplots(1, 2, figsize=(11, 5), sharey=True, layout="constrained")
    for axes, reg in zip(row, (0.5, 0.05), strict=True):
        with warnings.catch_warnings(action="ignore"):  # the longest steps do not converge
            _, step = min((arrival(*curve(TUNING_SEED, reg, step=step)), step) for step in STEPS)
        solvers = {
            "forward-backward": {},
            f"forward-backward, constant step {step:g}": {"step": step},
            "CGS": {"method": "cgs"},
        }
        for name, options in solvers.items():
            milliseconds, excess = curve(SHOWN_SEED, reg, **options)
            axes.loglog(milliseconds, excess, label=name)
            time, iterations = arrival(milliseconds, excess)
            print(f"reg {reg}, {name}: {time:.1f} ms, {iterations} iterations")
        axes.set(title=f"reg = {reg}", xlabel="milliseconds", ylim=(CLOSE / 10, 3))
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), frameon=False)
    row[0].set_ylabel("objective above the optimum, relative")
    figure.savefig(path, dpi=120)


if __name__ == "__main__":
    main(*sys.argv[1:])
