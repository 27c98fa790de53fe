"""The inner and outer loops (eq. 13, 17 and 18), for meta-training and for meta-testing."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, mse_loss

from ..estimator import Model
from ..losses import joint_mmd, smoothed_cross_entropy, symmetric_cross_entropy
from ..networks import Network, Outputs
from ..statistics import subsample
from ..training import descend, draw_batches, draw_offsets, repeat, shift, trainable
from .attention import Attention, masked
from .memory import SourceMemory
from .prototypes import Prototypes

MOMENTUM = 0.9
# The most rows of a batch, or of a class of the source, whose features are summarised.
MAX_ROWS = 1024


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`PCAda` and `EAML` describe these. Plain training has no label smoothing and no shifts."""

    batch_size: int
    inner_rate: float
    outer_rate: float
    alignment: float
    margin: float = 0.0
    prototype_rate: float = 0.0
    prototype_weight: float = 0.0
    retention: float = 0.0
    # Left out of the repr, by which a checkpoint knows its job.
    is_plain: bool = field(default=False, repr=False)

    def error(self, logits: Tensor, labels: Tensor) -> Tensor:
        return (cross_entropy if self.is_plain else smoothed_cross_entropy)(logits, labels)

    def offsets(self, rows: Tensor, shape: Sequence[int]) -> Tensor:
        return draw_offsets(rows, shape) * (not self.is_plain)


class Learner(Model):
    """A network with prototypes, attention and a memory of the source."""

    mask: Tensor

    def __init__(self, network: Network, prototypes: bool, sparsity: float | None) -> None:
        super().__init__(network)
        sizes = network.n_classes, network.n_features
        self.prototypes = Prototypes(*sizes) if prototypes else None
        self.attention = (
            None
            if sparsity is None
            else Attention(network.n_features, network.n_channels, sparsity)
        )
        self.memory = SourceMemory(*sizes)
        self.register_buffer("mask", torch.ones(network.n_channels))

    def forward(self, raw: Tensor) -> Outputs:
        return self.network.classify(masked(self.features(raw), self.mask))

    def features(self, raw: Tensor, fast: bool = False) -> Tensor:
        return self.network.features(self.network.scaler(raw), fast)

    def sample_features(self, raw: Tensor) -> Tensor:
        return self.network.in_blocks(self.features, subsample(raw, MAX_ROWS))

    def mask_for(self, features: Tensor) -> Tensor:
        if self.attention is None:
            return self.mask.expand(*features.shape[:-2], -1)
        return self.attention(features)

    @torch.no_grad()
    def locate(self, raw: Tensor) -> None:
        self.mask.copy_(self.mask_for(self.sample_features(raw)))

    def start_from(self, source: Tensor, labels: Tensor) -> None:
        """Put the prototypes and the attention's origin back on these source features."""
        if self.prototypes is not None:
            self.prototypes.reset(source, labels)
        if self.attention is not None:
            self.attention.calibrate(source)

    def remember(self, source: Tensor, labels: Tensor, settings: Settings) -> None:
        """Keep what meta-testing needs of the source."""
        classes = range(self.network.n_classes)
        rows = torch.cat([subsample(torch.where(labels == k)[0], MAX_ROWS) for k in classes])
        shifted = shift(source[rows], settings.offsets(source, rows.shape))
        features = self.network.in_blocks(self.features, shifted)
        self.memory.fit(features.cpu(), labels[rows])
        self.memory.shares.copy_(labels.bincount() / len(labels))
        self.start_from(features, labels[rows].to(features.device))

    def inner_loss(
        self,
        source: Tensor,
        labels: Tensor,
        target: Tensor,
        settings: Settings,
        annealed: Tensor | float,
    ) -> Tensor:
        """Eq. 13, on features. The source and the prototypes are seen through the target's mask."""
        with torch.no_grad():
            centres = source[:0] if self.prototypes is None else self.prototypes.centres
            rows = masked(torch.cat([source, target, centres]), self.mask_for(target))
        sizes = [len(source), len(target), len(centres)]
        layers = (layer.split(sizes) for layer in self.network.classify(rows, fast=True))
        on_source, on_target, on_centres = map(Outputs, *layers)
        loss = settings.error(on_source.logits, labels)
        loss = loss + settings.alignment * joint_mmd(on_source, on_target)
        if self.prototypes is None:
            return loss
        weight = annealed * settings.prototype_weight
        return loss + weight * symmetric_cross_entropy(on_centres.logits)

    def outer_loss(
        self, source: Tensor, labels: Tensor, trajectory: Tensor, settings: Settings
    ) -> Tensor:
        """Eq. 17. `trajectory` is (domains, rows, features), in time order."""
        masks = self.mask_for(trajectory)
        on_source = self.network.classify(masked(source, masks), fast=True)
        on_targets = self.network.classify(masked(trajectory, masks), fast=True)
        distance = joint_mmd(on_source, on_targets).mean()
        if len(trajectory) > 1:
            earlier, later = on_targets.take(slice(-1)), on_targets.take(slice(1, None))
            distance = distance + joint_mmd(earlier, later).amax()
        error = settings.error(on_source.logits.flatten(0, 1), labels.repeat(len(masks)))
        return error + settings.alignment * distance

    def meta_test(self, batch: Tensor, settings: Settings, n_steps: int) -> dict[str, float]:
        """Adapt to one domain, with the encoder frozen and the memory in place of the source."""
        figures = {}
        if self.prototypes is not None:
            features = self.sample_features(batch)
            accepted = self.prototypes.follow(features, settings.margin, settings.prototype_rate)
            figures["accepted"] = accepted.float().mean().item()
        self._descend_online(batch, settings, n_steps)
        self.locate(batch)
        return figures

    def _descend_online(self, batch: Tensor, settings: Settings, n_steps: int) -> None:
        network, size = self.network, settings.batch_size
        rows = subsample(batch, max(n_steps, 1) * size).to(network.device)
        source, labels = self.memory.sample(max(size, min(n_steps * size, 2 * MAX_ROWS)))
        inner = sgd(trainable(network.head), settings.inner_rate)
        decoder = [] if self.attention is None else [self.attention.decoder]
        slow = trainable(network.extractor, *decoder) if settings.outer_rate else []
        # With no weight decay and no momentum from before, a closed channel stays as it is.
        outer = sgd(slow, settings.outer_rate) if slow else None
        last_head = deepcopy(network.head).requires_grad_(False)

        def step(drawn: Tensor, offsets: Tensor, replayed: Tensor) -> None:
            with torch.set_grad_enabled(outer is not None):
                target = self.features(shift(rows[drawn], offsets), fast=True)
            recalled, fixed = (source[replayed], labels[replayed]), target.detach()
            loss = self.inner_loss(*recalled, fixed, settings, annealed=1.0)
            if settings.retention:
                change = mse_loss(network.head(fixed).hidden, last_head(fixed).hidden)
                loss = loss + settings.retention * change
            descend(inner, loss)
            if outer is not None:
                descend(outer, self.outer_loss(*recalled, target[None], settings))

        drawn, replayed = (draw_batches(len(pool), size, n_steps) for pool in (rows, source))
        repeat(network, step, [drawn, settings.offsets(rows, drawn.shape), replayed])


def sgd(
    parameters: list[torch.nn.Parameter], rate: float | Tensor, weight_decay: float = 0.0
) -> torch.optim.SGD:
    return torch.optim.SGD(parameters, rate, MOMENTUM, weight_decay=weight_decay, fused=True)
