"""Online accuracy on Rotated MNIST against episodes of meta-training, in the paper's own setting.

The runs take turns on one device. On a GPU each has its own stream, so they overlap.
"""

import argparse
import time
from contextlib import nullcontext
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure

import cdot
import pcada
from pcada.meta.episodes import MetaTrainer
from pcada.runtime import seeded

PUBLISHED = {"PCAda": 37.95, "EAML": 35.23, "source only": 26.98}
ONLINE_STEPS = 0, 10, 100


class Run:
    def __init__(self, method, seed, n_episodes):
        self.method, self.seed = method, seed
        self.stream = cdot.datasets.load("rotated-mnist", random_state=seed)
        X, y = self.stream.X, self.stream.y
        self.model = getattr(pcada, method)(preset="paper", episodes=0, random_state=seed)
        self.model.fit(X, y, self.stream.warmup)
        self.source, self.labels = self.model._read(X), torch.as_tensor(y, dtype=torch.int64)
        domains = [self.model._read(batch) for batch in self.stream.warmup]
        settings, learner = self.model._settings(), deepcopy(self.model.model_)
        self.trainer = MetaTrainer(learner, settings, self.source, self.labels, domains)
        self.episodes = self.trainer.episodes(n_episodes, seed)
        self.device = learner.network.device
        self.queue = torch.cuda.Stream() if self.device.type == "cuda" else None

    def train(self):
        with torch.cuda.stream(self.queue) if self.queue else nullcontext():
            next(self.episodes)

    def figures(self):
        """With no online step, the figure is that of the meta-trained network as it stands."""
        learner = self.model.model_ = deepcopy(self.trainer.learner)
        with seeded(self.device, self.seed):
            learner.remember(self.source, self.labels, self.trainer.settings)
        row = {"method": self.method, "seed": self.seed, "episodes": self.trainer.done}
        if not self.trainer.done:
            row["source only"] = self.accuracy(self.unmasked, self.stream.domains)
        for steps in ONLINE_STEPS:
            model = deepcopy(self.model).set_params(online_steps=steps)
            row[f"{steps} online steps"] = self.accuracy(
                lambda domain, model=model: model.adapt(domain.X).predict(domain.X_test),
                self.stream.domains,
            )
        return row

    def unmasked(self, domain):
        network = self.trainer.learner.network
        rows = network.scaler(self.model._read(domain.X_test).to(self.device))
        return network.probabilities(rows).argmax(dim=1).numpy()

    @staticmethod
    def accuracy(predict, domains):
        return 100 * np.mean([np.mean(predict(domain) == domain.y_test) for domain in domains])


def draw(table, path):
    ax = Figure(figsize=(7, 4), layout="constrained").subplots()
    for colour, (method, rows) in enumerate(table.groupby("method")):
        curves = rows.pivot(index="episodes", columns="seed", values="10 online steps")
        ax.plot(curves, color=f"C{colour}", alpha=0.25)
        ax.plot(curves.mean(axis=1), color=f"C{colour}", label=method)
        ax.axhline(PUBLISHED[method], color=f"C{colour}", ls=":", label=f"{method}, published")
    ax.axhline(table["source only"].mean(), color="grey", label="source only")
    ax.axhline(PUBLISHED["source only"], color="grey", ls=":", label="source only, published")
    ax.set(xlabel="Episodes of meta-training", ylabel="Online accuracy (%)")
    ax.figure.legend(loc="outside right upper", frameon=False)
    ax.figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=["PCAda", "EAML"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--episodes", type=int, default=42_500)
    parser.add_argument("--points", type=int, default=10)
    parser.add_argument("--out", type=Path, default=Path("results/pcada-curve"))
    options, started = parser.parse_args(), time.perf_counter()
    options.out.mkdir(parents=True, exist_ok=True)
    runs = [Run(m, seed, options.episodes) for m in options.methods for seed in options.seeds]
    rows = []
    for stop in np.linspace(0, options.episodes, options.points + 1).round():
        while runs[0].trainer.done < stop:
            for run in runs:
                run.train()
        if runs[0].queue:
            torch.cuda.synchronize()
        print(f"{stop:,.0f} episodes in {time.perf_counter() - started:.0f} s", flush=True)
        table = pd.DataFrame(rows := rows + [run.figures() for run in runs])
        table.to_csv(options.out / "curve.csv", index=False)
    print(table.drop(columns="seed").groupby(["method", "episodes"]).mean().round(1).to_string())
    draw(table, options.out / "curve.png")


if __name__ == "__main__":
    main()
