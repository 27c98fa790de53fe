"""Meta-training (Algorithm 1), in blocks of episodes after each of which it can resume."""

import time
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

from .. import storage
from ..runtime import Replayed, seeded, with_progress
from ..training import descend, shift, trainable
from .learner import Learner, Settings, sgd
from .prototypes import annealing

WEIGHT_DECAY = 1e-3
LONGEST_TRAJECTORY = 10
# Eq. 11 counts epochs, and the paper gives neither their length nor their number.
N_EPOCHS = 100
BLOCK, SECONDS_BETWEEN_CHECKPOINTS = 50, 10.0


class MetaTrainer:
    """Holds the source and the warm-up domains, which the learner itself never does."""

    def __init__(
        self,
        learner: Learner,
        settings: Settings,
        source: Tensor,
        labels: Tensor,
        domains: list[Tensor],
    ) -> None:
        self.learner, self.settings, network = learner, settings, learner.network
        self.rows = torch.cat([source, *domains]).to(network.device)
        self.labels = labels.to(network.device)
        self.sizes = torch.tensor([len(source), *map(len, domains)])
        self.rates = torch.tensor([settings.inner_rate, settings.outer_rate], device=network.device)
        self.inner_rate, self.outer_rate = (rate.clone() for rate in self.rates)
        attention = [] if learner.attention is None else [learner.attention]
        slow = trainable(network.extractor, *attention)
        self.inner = sgd(trainable(network.head), self.inner_rate)
        self.outer = sgd(slow, self.outer_rate, WEIGHT_DECAY) if slow else None
        self.done = 0

    def run(self, n_episodes: int, seed: int, checkpoint: "Checkpoint", title: str | None) -> None:
        for _ in self.episodes(n_episodes, seed, title):
            if self.done % BLOCK == 0 or self.done == n_episodes:
                checkpoint.offer(self, final=self.done == n_episodes)

    def episodes(self, n_episodes: int, seed: int, title: str | None = None) -> Iterator[None]:
        """Train, and pause after each episode."""
        episode = Replayed(self.episode, self.learner.network.can_replay)
        for start in with_progress(range(self.done, n_episodes, BLOCK), title):
            for draw in self.draw_block(start, n_episodes, seed):
                episode(*draw)
                self.done += 1
                yield

    def draw_block(self, start: int, n_episodes: int, seed: int) -> Iterator[tuple[Tensor, ...]]:
        """The arguments of each episode of a block, which do not depend on earlier blocks."""
        progress = torch.arange(start, min(start + BLOCK, n_episodes)) / n_episodes
        with seeded(torch.device("cpu"), seed, start):
            rows = self._draw_rows(len(progress))
            offsets = self.settings.offsets(self.rows, rows.shape)
        rates = torch.ones_like(progress) if self.settings.is_plain else decay(progress)
        draws = rows, offsets, annealing(N_EPOCHS * progress), rates
        return zip(
            *(tensor.to(self.rows.device, non_blocking=True) for tensor in draws), strict=True
        )

    def episode(self, rows: Tensor, offsets: Tensor, annealed: Tensor, decayed: Tensor) -> None:
        self.inner_rate.copy_(decayed * self.rates[0])
        self.outer_rate.copy_(decayed * self.rates[1])
        m = len(rows) // 3
        with torch.no_grad():
            supports, sources = self._features(rows[: 2 * m], offsets[: 2 * m]).chunk(2)
        self._inner_loop(supports, sources, self.labels[rows[m : 2 * m]], annealed)
        if self.outer is not None:
            features, labels = (
                self._features(rows[2 * m :], offsets[2 * m :]),
                self.labels[rows[-1]],
            )
            descend(
                self.outer,
                self.learner.outer_loss(features[-1], labels, features[:-1], self.settings),
            )

    def _draw_rows(self, n_episodes: int) -> Tensor:
        """For each episode, batches from m domains in time order (half of them, and at most ten).

        They are m of support, m of the source to go with these, m of query, and one of the source.
        """
        n_domains = len(self.sizes) - 1
        m = min(LONGEST_TRAJECTORY, max(n_domains // 2, min(n_domains, 2)))
        drawn = 1 + torch.rand(n_episodes, n_domains).argsort()[:, :m].sort().values
        source = torch.zeros_like(drawn)
        domains = torch.cat([drawn, source, drawn, source[:, :1]], dim=1).unsqueeze(-1)
        within = torch.randint(2**62, (*domains.shape[:2], self.settings.batch_size))
        return (self.sizes.cumsum(0) - self.sizes)[domains] + within % self.sizes[domains]

    def _inner_loop(
        self, supports: Tensor, sources: Tensor, labels: Tensor, annealed: Tensor
    ) -> None:
        learner, settings = self.learner, self.settings
        learner.start_from(sources.flatten(0, 1), labels.flatten())
        rate = annealed * settings.prototype_rate
        for support, source, known in zip(supports, sources, labels, strict=True):
            if learner.prototypes is not None:
                learner.prototypes.follow(support, settings.margin, rate)
            descend(self.inner, learner.inner_loss(source, known, support, settings, annealed))

    def _features(self, rows: Tensor, offsets: Tensor) -> Tensor:
        inputs = shift(self.rows[rows.flatten()], offsets.flatten(0, 1))
        return self.learner.features(inputs, fast=True).unflatten(0, rows.shape)

    def momenta(self) -> dict[str, dict[str, Tensor]]:
        """Each optimised parameter's entry in its optimiser's state, by name."""
        optimisers = {"inner": self.inner, "outer": self.outer}
        return {
            f"{name}.{i}": optimiser.state[parameter]
            for name, optimiser in optimisers.items()
            if optimiser is not None
            for i, parameter in enumerate(optimiser.param_groups[0]["params"])
        }


def decay(progress: Tensor) -> Tensor:
    """The share of the learning rates in force: all for the first half, then falling to none."""
    return (2 * (1 - progress)).clamp(max=1)


class Checkpoint:
    """A file for the state of meta-training. `job` identifies the data and the settings."""

    def __init__(self, path: storage.PathLike | None, job: str) -> None:
        self.path = None if path is None else Path(path).expanduser()
        self.job, self.written = job, -float("inf")
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)

    def offer(self, trainer: MetaTrainer, final: bool) -> None:
        if self.path and (final or time.monotonic() - self.written > SECONDS_BETWEEN_CHECKPOINTS):
            momenta = {name: s["momentum_buffer"] for name, s in trainer.momenta().items() if s}
            header = {"job": self.job, "done": trainer.done}
            storage.write(self.path, "checkpoint", header, trainer.learner.state_dict() | momenta)
            self.written = time.monotonic()

    def resume(self, trainer: MetaTrainer) -> bool:
        """Bring the trainer to where the file left off. Returns whether there was a file."""
        if not (self.path and self.path.exists()):
            return False
        header, tensors = storage.read(self.path, "checkpoint")
        if header["job"] != self.job:
            raise ValueError(
                f"The checkpoint {self.path} comes from other data or other settings. "
                "Name another file, or delete this one."
            )
        optimisers = filter(None, (trainer.inner, trainer.outer))
        parameters = [p for optimiser in optimisers for p in optimiser.param_groups[0]["params"]]
        for (name, state), parameter in zip(trainer.momenta().items(), parameters, strict=True):
            if name in tensors:
                state["momentum_buffer"] = torch.empty_like(parameter).copy_(tensors.pop(name))
        trainer.learner.load_state_dict(tensors)
        trainer.done = header["done"]
        return True
