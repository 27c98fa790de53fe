"""Time every public entry point on small and large inputs, with the memory that each call adds.

Each group runs in a process of its own. Public data sets are timed where CDOT_DATA holds them.
The memory of a command, which is another process again, is measured by workflows.py.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from stopwatch import timed, timed_process

import cdot
from cdot.benchmark.resources import watching_memory

Calls = Iterator[tuple[str, Callable[[], object]]]


def drifting(n: int, m: int, d: int, classes: int, steps: int = 1) -> tuple:
    """A source of unit total variance, its labels, and batches in which the classes drift."""
    rng = np.random.default_rng([2027, n, m, d, classes])
    centres, velocity = 2 * rng.normal(size=(classes, d)), 0.1 * rng.normal(size=(classes, d))

    def draw(count: int, step: int) -> tuple[np.ndarray, np.ndarray]:
        labels = rng.permutation(count) % classes
        rows = (centres + step * velocity)[labels] + rng.normal(size=(count, d))
        return rows / np.sqrt(d + centres.var(axis=0).sum()), labels

    return *draw(n, 0), [draw(m, step + 1)[0] for step in range(steps)]


class Ridge:
    def value(self, plan: np.ndarray) -> float:
        return 0.1 * plan.size * (plan**2).sum()

    def gradient(self, plan: np.ndarray) -> np.ndarray:
        return 0.2 * plan.size * plan


def solves(_: Path) -> Calls:
    both = {"class_reg": 0.1, "time_reg": 1.0}
    terms = {"plain": {}, "class": {"class_reg": 0.1}, "time": {"time_reg": 1.0}, "both": both}
    shapes = (300, 40, 3, 2), (1500, 1200, 8, 100), (20_000, 60, 16, 5), (60, 20_000, 16, 5)
    for shape in (*shapes, (700, 600, 2048, 10)):
        source, labels, (target,) = drifting(*shape)
        solve = partial(cdot.solve, source, target, labels, reg=0.05)
        for name, options in terms.items():
            yield f"solve, {name} | {shape}", partial(solve, **options)
        yield f"solve, plain, reg 0.001 | {shape}", partial(solve, reg=1e-3)
        if shape in shapes[:2]:
            yield f"solve, both, CGS | {shape}", partial(solve, **both, method="cgs")
            yield f"solve, own regularizer | {shape}", partial(solve, regularizer=Ridge())
            cost = np.abs(source[:, :1] - target[:, 0])
            yield f"solve, own cost | {shape}", partial(solve, cost=cost)
            yield f"solve, both, and its gap | {shape}", lambda solve=solve: solve(**both).gap
        if shape == shapes[0]:
            yield f"solve, both, reg 0.001 | {shape}", partial(solve, **both, reg=1e-3)


def estimator(folder: Path) -> Calls:
    shapes = (300, 40, 3, 2), (3000, 3000, 2048, 10), (8000, 8000, 20, 100), (60, 50_000, 8, 3)
    for shape in (*shapes, (100_000, 1_000_000, 32, 10)):
        source, labels, (batch,) = drifting(*shape)
        model, path = cdot.CDOT(), folder / "model.cdot"
        yield f"fit | {shape}", partial(model.fit, source, labels)
        for name in "adapt", "predict", "predict_proba", "transform":
            yield f"{name} | {shape}", partial(getattr(model, name), batch)
        yield f"suggest_labels | {shape}", partial(model.suggest_labels, batch, 20)
        yield f"save | {shape}", partial(model.save, path)
        yield f"load | {shape}", partial(cdot.load, path)
    for shape in (300, 40, 3, 2), (2000, 2000, 32, 10):
        for preset in "auto", "paper":
            call = partial(cdot.fit_sequence, *drifting(*shape, steps=10), preset=preset)
            yield f"fit_sequence, {preset}, 10 batches | {shape}", call


def loaders(_: Path) -> Calls:
    names = ["moons", "digits", "crossing"]
    if "CDOT_DATA" in os.environ:
        names += ["gas", "weather", "GEARS_2C_2D", "mnist-pixels", "rotated-mnist", "gradual-mnist"]
    for name in names:
        yield f"datasets.load | {name}", partial(cdot.datasets.load, name)


def deep(folder: Path) -> Calls:
    """Each `fit` has only 20 steps and 5 episodes."""
    if not find_spec("torch"):
        return
    from deep_speed import generate

    from pcada.loading import METHODS, load

    shapes = (5000, 64, (28, 28), 10), (2000, 2000, (3, 40, 48), 50), (5000, 5000, (2048,), 100)
    for n, m, row, classes in shapes:
        source, path = generate(row, classes, n), folder / "model.safetensors"
        *warmup, batch = (generate(row, classes, k, t)[0] for t, k in enumerate([200] * 3 + [m], 1))
        for name, method in METHODS.items():
            model = method(progress=False, source_steps=20)
            model.set_params(**({"episodes": 5} if hasattr(model, "episodes") else {}))
            calls = {
                "fit": partial(model.fit, *source, warmup),
                "adapt": partial(model.adapt, batch),
                "predict": partial(model.predict, batch),
                "save": partial(model.save, path),
                "load": partial(load, path),
            }
            for action, call in calls.items():
                yield f"{name}.{action} | {(n, m, row, classes)}", call


def plots(folder: Path) -> Calls:
    from matplotlib import pyplot as plt

    def drawn(draw: Callable[..., object], *arguments: object) -> None:
        draw(*arguments)
        plt.savefig(folder / "plot.png")
        plt.close("all")

    for shape in (300, 40, 3, 2), (4000, 100_000, 50, 10):
        source, labels, batches = drifting(*shape, steps=10)
        result = cdot.fit_sequence(source, labels, batches)
        solution = cdot.solve(source, batches[0][:2000])
        calls = {
            "sequence": (result, batches),
            "drift": (result.steps,),
            "health": (result.steps,),
            "class_shares": (result.steps, result.model.classes_),
            "plan": (solution, source, batches[0][:2000]),
            "convergence": (solution,),
        }
        for name, arguments in calls.items():
            yield f"plot.{name} | {shape}", partial(drawn, getattr(cdot.plot, name), *arguments)
        animation = cdot.plot.animate(result, batches)
        yield f"plot.animate, saved | {shape}", partial(animation.save, folder / "a.gif", "pillow")


def commands(folder: Path) -> Calls:
    from tables import readings

    def run(*arguments: str) -> None:
        timed_process([sys.executable, "-m", "cdot", *arguments], folder)

    for line in "--help", "demo", "bench --datasets moons --methods source-only cdot --seeds 3":
        yield f"cdot {line.split()[0]} | ", partial(run, *line.split())
    adapt = "adapt in.csv --time time --every 1M --label state --out out.csv"
    for n_rows in 2000, 100_000:
        readings(n_rows).to_csv(folder / "in.csv", index=False)
        for extra in "", " --report report.html":
            yield f"cdot adapt{extra} | {n_rows} x 30", partial(run, *(adapt + extra).split())


GROUPS = {group.__name__: group for group in (solves, estimator, loaders, plots, deep, commands)}


def time_group(name: str) -> None:
    """The first call of a kind also pays for imports and compiling, so quick calls run twice."""
    warnings.simplefilter("ignore", cdot.TrackingWarning)
    with tempfile.TemporaryDirectory() as folder:
        for index, (label, call) in enumerate(GROUPS[name](Path(folder))):
            with watching_memory() as usage:
                seconds = timed(call)[0]
            memory = "" if name == "commands" else f"{usage['added_memory_mb']:,.0f}"
            if seconds < 0.5 or index == 0:
                seconds = timed(call)[0]
            print(f"| {label} | {1e3 * seconds:,.1f} | {memory} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=GROUPS)
    print("| Call | Input: (n, m, d, classes) | ms | Added MB |\n|---|---|--:|--:|", flush=True)
    for name in parser.parse_args().groups:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            process.submit(time_group, name).result()


if __name__ == "__main__":
    main()
