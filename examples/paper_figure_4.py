"""The paper's Figure 4: both solvers' objective against time and passes, at a high and a low `reg`.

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
    """The trace, and the objective's distance from the optimum as a share of the first."""
    trace = min((solve(seed, reg, **options).trace for _ in range(3)), key=lambda t: t.seconds[-1])
    excess = np.abs(trace.objective - solve(seed, reg, tol=1e-7).trace.objective[-1])
    return trace, excess / excess[0]


def arrival(trace, excess):
    """The milliseconds, passes and iterations after which the curve stays close."""
    close = np.flatnonzero(excess > CLOSE)[-1] + 1
    if close == len(excess):
        return np.inf, np.inf, np.inf
    return 1e3 * trace.seconds[close], trace.passes[close], close


def main(path="paper_figure_4.png"):
    figure, grid = plt.subplots(2, 2, figsize=(11, 8), sharey=True, layout="constrained")
    for (by_time, by_passes), reg in zip(grid.T, (0.5, 0.05), strict=True):
        with warnings.catch_warnings(action="ignore"):  # the longest steps do not converge
            tuning = {step: curve(TUNING_SEED, reg, step=step, max_iter=200) for step in STEPS}
        step = min(STEPS, key=lambda step: arrival(*tuning[step])[1])
        solvers = {
            "forward-backward": {},
            f"forward-backward, constant step {step:g}": {"step": step},
            "CGS": {"method": "cgs"},
        }
        for name, options in solvers.items():
            trace, excess = curve(SHOWN_SEED, reg, **options)
            by_time.loglog(1e3 * trace.seconds, excess)
            by_passes.loglog(trace.passes, excess, label=name)
            time, passes, iterations = arrival(trace, excess)
            print(f"reg {reg}, {name}: {time:.1f} ms, {passes} passes, {iterations} iterations")
        by_time.set(title=f"reg = {reg}", xlabel="milliseconds", ylim=(CLOSE / 10, 3))
        by_time.tick_params(axis="x", which="minor", labelbottom=False)
        by_passes.set(xlabel="passes over the n x m entries")
        by_passes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), frameon=False)
    figure.supylabel("objective above the optimum, relative")
    figure.savefig(path, dpi=120)


if __name__ == "__main__":
    main(*sys.argv[1:])
