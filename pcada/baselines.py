"""The methods that PCAda is measured against, on the same networks and training loop."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from cdot.tracking.inputs import UNLABELLED, encode_known_labels

from .estimator import Limits, Model, SourceOnly, Step
from .losses import joint_mmd, smoothed_cross_entropy
from .networks import Network, Outputs
from .pseudo_labels import most_confident, self_train
from .runtime import with_progress
from .training import draw_batches, minimise, train_on_labels, trainable

ALIGNMENT_BATCH = 64
CRITIC_UNITS = 256


@dataclass(kw_only=True, eq=False, repr=False)
class _Sequential(SourceOnly):
    """A method that takes the warm-up domains one by one, as it does the later ones."""

    def _learn(self, model: Any, source: Tensor, labels: Tensor, warmup: list[Tensor]) -> None:
        super()._learn(model, source, labels, warmup)
        for domain in with_progress(warmup, self._title("Warming up")):
            self._step(model, domain)


@dataclass(kw_only=True, eq=False, repr=False)
class SelfTraining(_Sequential):
    """Gradual self-training (Kumar, Ma and Liang 2020), with label smoothing.

    It labels each batch, drops the least confident tenth, and trains on the rest for `epochs`.
    """

    epochs: float = 2.0
    rate: float = 1e-3

    _limits: ClassVar[Limits] = {"epochs": (Real, 0, None), "rate": (Real, 0, 1)}

    def _step(self, model: Model, batch: Tensor) -> Step:
        network = model.network
        confidence, labels = model.probabilities(batch).max(dim=1)
        kept = most_confident(confidence)
        self_train(network, batch[kept], labels[kept], self.epochs, self.rate, network.scaler)
        return Step(reason="trained on its own labels")


@dataclass(kw_only=True, eq=False, repr=False)
class GDAMF(SelfTraining):
    """Gradual adaptation with bought labels (Sagawa and Hino, arXiv 2202.04359).

    `suggest_labels` names the rows of which it is least sure. `adapt(X, y)` then takes `steps`
    steps, from the last domain's weights, on those labels and on its own for the other rows.
    """

    steps: int = 20

    _limits: ClassVar[Limits] = {
        **SelfTraining._limits,
        "steps": (Integral, 1, None),
    }

    def suggest_labels(self, X: ArrayLike, n: int) -> NDArray:
        """The positions of the `n` rows whose labels are most worth buying."""
        return np.argsort(self.predict_proba(X).max(axis=1), kind="stable")[:n]

    def adapt(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """`y` has an entry for each row, and None or NaN where no label was bought."""
        batch = self._read(X)
        known = encode_known_labels(y, self.classes_, len(batch), f"batch {len(self.history_)}")
        return self._advance(batch, torch.from_numpy(known))

    def _step(self, model: Model, batch: Tensor, known: Tensor | None = None) -> Step:
        if known is None or not (bought := known != UNLABELLED).any():
            return super()._step(model, batch)
        confidence, guessed = model.probabilities(batch).max(dim=1)
        kept, paid = most_confident(confidence), torch.where(bought)[0]
        # The bought rows are repeated, so that they weigh as much as the others together.
        rows = torch.cat([kept, paid.repeat(max(len(kept) // len(paid), 1))])
        network, labels = model.network, known.where(bought, guessed)[rows]
        train_on_labels(network, batch[rows], labels, self.steps, self.rate, network.scaler)
        return Step(
            reason=f"trained on {len(paid)} bought labels and its own", n_labelled=len(paid)
        )


class _WithSource(Model):
    source: Tensor
    labels: Tensor

    def __init__(self, network: Network, critic: nn.Module) -> None:
        super().__init__(network)
        self.critic = critic
        self.register_buffer("source", torch.empty(0))
        self.register_buffer("labels", torch.empty(0))


@dataclass(kw_only=True, eq=False, repr=False)
class _Aligning(_Sequential):
    """Takes `steps` steps a domain on the source's error plus `alignment` times a discrepancy."""

    steps: int = 20
    rate: float = 3e-4
    alignment: float = 1.0

    _limits: ClassVar[Limits] = {
        "steps": (Integral, 1, None),
        "rate": (Real, 0, 1),
        "alignment": (Real, 0, None),
    }

    def _learn(
        self, model: _WithSource, source: Tensor, labels: Tensor, warmup: list[Tensor]
    ) -> None:
        model.source, model.labels = (
            source.to(model.network.device),
            labels.to(model.network.device),
        )
        super()._learn(model, source, labels, warmup)

    def _step(self, model: _WithSource, batch: Tensor) -> Step:
        network, target = model.network, batch.to(model.network.device)

        def loss(from_source: Tensor, from_target: Tensor) -> Tensor:
            inputs = map(network.scaler, (model.source[from_source], target[from_target]))
            outputs, n = network(torch.cat(list(inputs)), fast=True), len(from_source)
            on_source, on_target = outputs.take(slice(n)), outputs.take(slice(n, None))
            error = smoothed_cross_entropy(on_source.logits, model.labels[from_source])
            return error + self._discrepancy(model, on_source, on_target)

        draws = [draw_batches(len(X), ALIGNMENT_BATCH, self.steps) for X in (model.source, batch)]
        minimise(network, trainable(model), loss, draws, self.rate)
        return Step(reason="aligned with the source")

    def _discrepancy(self, model: _WithSource, source: Outputs, target: Outputs) -> Tensor:
        raise NotImplementedError


@dataclass(kw_only=True, eq=False, repr=False)
class JAN(_Aligning):
    """Joint adaptation networks (Long et al. 2017). It keeps the source, and saves it too."""

    rate: float = 1e-4

    def _build(self, network: Network) -> _WithSource:
        return _WithSource(network, nn.Identity())

    def _discrepancy(self, model: _WithSource, source: Outputs, target: Outputs) -> Tensor:
        return self.alignment * joint_mmd(source, target)


@dataclass(kw_only=True, eq=False, repr=False)
class DANN(_Aligning):
    """Domain-adversarial training (Ganin et al. 2016). It keeps the source, and saves it too."""

    alignment: float = 0.1

    def _build(self, network: Network) -> _WithSource:
        first = nn.Linear(network.head.first.out_features, CRITIC_UNITS)
        return _WithSource(network, nn.Sequential(first, nn.ReLU(), nn.Linear(CRITIC_UNITS, 1)))

    def _discrepancy(self, model: _WithSource, source: Outputs, target: Outputs) -> Tensor:
        hidden = torch.cat([source.hidden, target.hidden])
        # The same values, with their gradient reversed.
        guesses = model.critic(hidden.detach() - self.alignment * (hidden - hidden.detach()))[:, 0]
        is_target = torch.arange(len(hidden), device=hidden.device) >= len(source.hidden)
        return binary_cross_entropy_with_logits(guesses, is_target.float())
