"""Online accuracy on Rotated MNIST against episodes of meta-training, in the paper's own setting.

`train` saves each run's model at evenly spaced episodes, and `score` scores and plots whatever
has been saved. On a GPU each run has its own thread and stream, so that the runs overlap.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from copy import deepcopy
from functools import cache
from itertools import islice, product
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure

import cdot
import pcada
from pcada.meta.episodes import MetaTrainer
from pcada.runtime import EAGER_CALLS, seeded

PUBLISHED = {"PCAda": 37.95, "EAML": 35.23, "source only": 26.98}
ONLINE_STEPS = 0, 10


@cache
def stream_of(seed: int) -> cdot.datasets.Stream:
    return cdot.datasets.load("rotated-mnist", random_state=seed)


class Run:
    def __init__(self, method: str, seed: int, alignment: float, options: argparse.Namespace):
        self.name, self.seed, self.out = f"{method}_{alignment:g}_{seed}", seed, options.out
        stream = stream_of(seed)
        self.model = getattr(pcada, method)(
            preset="paper", episodes=0, alignment=alignment, random_state=seed
        ).fit(stream.X, stream.y, stream.warmup)
        self.model.set_params(batch_size=options.batch_size)
        self.source = self.model._read(stream.X)
        self.labels = torch.as_tensor(stream.y, dtype=torch.int64)
        domains = [self.model._read(batch) for batch in stream.warmup]
        settings, learner = self.model._settings(), deepcopy(self.model.model_)
        self.trainer = MetaTrainer(learner, settings, self.source, self.labels, domains)
        self.episodes = self.trainer.episodes(options.episodes, seed)
        self.queue = torch.cuda.Stream() if learner.network.can_replay else None
        self.save()
        # A CUDA graph is recorded while no other thread works.
        self.train_until(EAGER_CALLS + 1)

    def train_until(self, episode: int) -> None:
        with torch.cuda.stream(self.queue) if self.queue else nullcontext():
            for _ in islice(self.episodes, max(episode - self.trainer.done, 0)):
                pass
        if self.queue:
            self.queue.synchronize()

    def save(self) -> None:
        learner = self.model.model_ = deepcopy(self.trainer.learner)
        with seeded(learner.network.device, self.seed):
            learner.remember(self.source, self.labels, self.trainer.settings)
        self.model.save(self.out / f"{self.name}_{self.trainer.done}.safetensors")


def train(options: argparse.Namespace) -> None:
    settings = product(options.methods, options.seeds, options.alignment)
    runs = [Run(*setting, options) for setting in settings]
    started = time.perf_counter()

    def follow(run: Run) -> None:
        for stop in np.linspace(0, options.episodes, options.points + 1)[1:].round():
            run.train_until(int(stop))
            run.save()
            print(f"{run.name}: {stop:,.0f} in {time.perf_counter() - started:.0f} s", flush=True)

    with ThreadPoolExecutor(len(runs)) as pool:
        list(pool.map(follow, runs))


def figures(path: Path) -> dict[str, object]:
    method, alignment, seed, episodes = path.stem.split("_")
    row = {"method": method, "alignment": float(alignment), "seed": seed, "episodes": int(episodes)}
    domains, saved = stream_of(int(seed)).domains, pcada.load(path, device="cpu")
    if not row["episodes"]:
        unmasked = deepcopy(saved)
        unmasked.model_.mask.fill_(1)
        row["source only"] = 100 * np.mean([unmasked.score(d.X_test, d.y_test) for d in domains])
    for steps in ONLINE_STEPS:
        model = deepcopy(saved).set_params(online_steps=steps)
        scores = [model.adapt(d.X).score(d.X_test, d.y_test) for d in domains]
        row[f"{steps} online steps"] = 100 * np.mean(scores)
    return row


def score(options: argparse.Namespace) -> None:
    paths = sorted(options.out.glob("*.safetensors"))
    with joblib.parallel_config("multiprocessing"):
        table = pd.DataFrame(joblib.Parallel(-1)(map(joblib.delayed(figures), paths)))
    table.to_csv(options.out / "curve.csv", index=False)
    means = table.drop(columns="seed").groupby(["method", "alignment", "episodes"]).mean()
    print(means.round(1).to_string())
    draw(table, options.out / "curve.png")


def draw(table: pd.DataFrame, path: Path) -> None:
    ax = Figure(figsize=(8, 4), layout="constrained").subplots()
    for colour, (method, runs) in enumerate(table.groupby("method")):
        for style, (alignment, rows) in zip(("-", "--"), runs.groupby("alignment"), strict=False):
            curves = rows.pivot(index="episodes", columns="seed", values="10 online steps")
            ax.plot(curves, color=f"C{colour}", ls=style, alpha=0.2)
            label = f"{method}, MMD weight {alignment:g}"
            ax.plot(curves.mean(axis=1), color=f"C{colour}", ls=style, label=label)
        ax.axhline(PUBLISHED[method], color=f"C{colour}", ls=":", label=f"{method}, published")
    ax.axhline(table["source only"].mean(), color="grey", label="source only")
    ax.axhline(PUBLISHED["source only"], color="grey", ls=":", label="source only, published")
    ax.set(xlabel="Episodes of meta-training", ylabel="Online accuracy (%)")
    ax.figure.legend(loc="outside right upper", frameon=False)
    ax.figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="+", choices=["train", "score"])
    parser.add_argument("--methods", nargs="+", default=["PCAda", "EAML"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--alignment", nargs="+", type=float, default=[1.0])
    parser.add_argument("--episodes", type=int, default=42_500)
    parser.add_argument("--batch-size", type=int, help="of an episode; pre-training keeps 64")
    parser.add_argument("--points", type=int, default=10)
    parser.add_argument("--out", type=Path, default=Path("results/pcada-curve"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for stage in options.stages:
        {"train": train, "score": score}[stage](options)


if __name__ == "__main__":
    main()
