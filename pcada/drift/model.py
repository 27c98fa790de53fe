"""DriftAdapter's network, and its choice of a drift hypothesis for each batch."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from ..estimator import Model
from ..networks import Network, Outputs
from ..pseudo_labels import predicted_shares, target_divergence
from ..statistics import inliers, subsample
from .family import Family
from .linear import Linear
from .moments import MAX_ROWS, Reference, sketch, thumbnails
from .shift import Shift
from .warp import Warp

FAMILIES = {"shift": Shift, "warp": Warp, "linear": Linear}
NONE = "none"
# A change in misfit counts when it is this many standard deviations of the sampling noise.
SIGNIFICANCE = 3.0
# A family that fits the moments is preferred to no drift, unless it adds this much divergence.
DIVERGENCE_TOLERANCE = 0.01
# Past this much divergence beyond the source's own, the network's labels are not to be trusted.
MAX_EXTRA_DIVERGENCE = 0.1
ROWS_TO_JUDGE = 512


@dataclass(frozen=True)
class Hypothesis:
    """One explanation of a batch: undo a family's drift, then ask one of the two networks.

    `misfit` is the Wasserstein distance of the corrected batch from the source, as `moments.misfit`
    gives it. `divergence` is how unlike its training targets the network's outputs then are.
    """

    family: str
    by_student: bool
    misfit: float
    divergence: float


def choose(hypotheses: list[Hypothesis]) -> Hypothesis:
    """The hypothesis with the least ``divergence + misfit / 2``, unless no drift diverges less.

    Label shift moves the moments too, and undoing that would carry the rows away from the source.
    """
    unmoved = min((one for one in hypotheses if one.family == NONE), key=lambda one: one.divergence)
    limit = unmoved.divergence + DIVERGENCE_TOLERANCE
    drifts = [one for one in hypotheses if one.family != NONE and one.divergence <= limit]
    return min(drifts, key=lambda one: one.divergence + one.misfit / 2, default=unmoved)


class CorrectedModel(Model):
    """Undoes the estimated drift of its inputs, and classifies the result.

    It holds the source network, which never changes, and a student that self-training moves.
    """

    choice: Tensor
    shares: Tensor
    source_divergence: Tensor

    def __init__(self, network: Network, families: Sequence[str]) -> None:
        super().__init__(network)
        usable = [name for name in families if name != ("shift" if network.has_images else "warp")]
        self.families = nn.ModuleDict(
            {NONE: Family()} | {name: FAMILIES[name]() for name in usable}
        )
        self.student = deepcopy(network)
        self.reference = Reference()
        # The family in use, whether the student is in use, and whether it has ever been trained.
        self.register_buffer("choice", torch.zeros(3, dtype=torch.int64))
        self.register_buffer("shares", torch.zeros(network.n_classes))
        self.register_buffer("source_divergence", torch.zeros(()))

    @property
    def family(self) -> str:
        return list(self.families)[int(self.choice[0])]

    def forward(self, raw: Tensor) -> Outputs:
        return (self.student if self.choice[1] else self.network)(self.undo(raw))

    def undo(self, raw: Tensor, family: str | None = None) -> Tensor:
        return self._family(family or self.family).undo(self.network.scaler(raw))

    def sample(self, raw: Tensor, limit: int = MAX_ROWS) -> Tensor:
        """Up to `limit` rows, without outliers, which would pass for a drift."""
        rows = subsample(raw, limit)
        if self.network.has_images:
            return rows
        return rows[inliers(self.network.in_blocks(self.network.scaler, rows).cpu())]

    def fit_source(self, source: Tensor, labels: Tensor, warmup: list[Tensor]) -> None:
        """Summarise the source, and let each family learn what it can from the warm-up."""
        self.shares.copy_(labels.bincount() / len(labels))
        self.source_divergence.fill_(target_divergence(self.probabilities(self.sample(source))))
        rows, domains = self._thumbnails(source, 2 * MAX_ROWS), list(map(self._thumbnails, warmup))
        classes = (source[labels == k] for k in range(len(self.shares)))
        self.reference.fit(rows, torch.stack([self._thumbnails(X).mean(dim=0) for X in classes]))
        for name in self.families:
            self._family(name).learn(rows, domains)

    def locate(self, raw: Tensor, learn: bool = False) -> Hypothesis:
        """Find each family's position, and adopt the best hypothesis of the batch."""
        batch, rows = sketch(self._thumbnails(raw)), self.sample(raw, ROWS_TO_JUDGE)
        misfits = self._fitting_families(batch, len(raw))
        best = choose([one for fit in misfits.items() for one in self._hypotheses(rows, *fit)])
        for name in misfits:
            if name != NONE and self.is_unreliable(best):
                best = self._alternative(rows, batch, name, misfits[NONE]) or best
            if learn:
                self._family(name).reinforce(len(raw))
        self.choice[0], self.choice[1] = list(self.families).index(best.family), best.by_student
        return best

    def is_unreliable(self, hypothesis: Hypothesis) -> bool:
        return bool(hypothesis.divergence > self.source_divergence + MAX_EXTRA_DIVERGENCE)

    def is_chance(self, misfit: float, n_rows: int) -> bool:
        """Whether sampling alone could give this misfit."""
        mean, deviation = self.reference.chance(n_rows)
        return misfit <= mean + SIGNIFICANCE * deviation

    def student_to_train(self) -> Network:
        """The student, starting from whichever network is in use."""
        if not self.choice[1]:
            self.student.load_state_dict(self.network.state_dict())
        self.choice[1:] = 1
        return self.student

    def _hypotheses(self, rows: Tensor, name: str, misfit: float) -> Iterator[Hypothesis]:
        undone = self.network.in_blocks(partial(self.undo, family=name), rows)
        for network in (self.network, self.student)[: 1 + int(self.choice[2])]:
            divergence = self._divergence(network.probabilities(undone), undone)
            yield Hypothesis(name, network is self.student, misfit, divergence)

    def _alternative(self, rows: Tensor, batch: Tensor, name: str, fit: float) -> Hypothesis | None:
        """Moments can look alike after half a turn. The network can tell which is upright."""
        family = self._family(name)
        state = family.state.clone()
        for misfit in family.alternatives(batch, self.reference.sketch.cpu()):
            hypothesis = min(self._hypotheses(rows, name, misfit), key=lambda one: one.divergence)
            if misfit < fit and not self.is_unreliable(hypothesis):
                return hypothesis
        family.state.copy_(state)
        return None

    def _divergence(self, probabilities: Tensor, undone: Tensor) -> float:
        """Far from its data a network may give every row one class, and be sure of it.

        So new class priors are believed only as far as they explain the batch's mean.
        """
        seen = predicted_shares(probabilities)
        change = (seen - self.shares.cpu()).abs().sum().item() / 2
        return target_divergence(probabilities) + change * self.reference.unexplained(
            thumbnails(undone), seen
        )

    def _fitting_families(self, batch: Tensor, n_rows: int) -> dict[str, float]:
        """The misfit of doing nothing, and of each family that is significantly better."""
        reference = self.reference.sketch.cpu()
        tolerance = SIGNIFICANCE * self.reference.chance(n_rows)[1]
        unmoved = self._family(NONE).locate(batch, reference, tolerance)
        misfits = {NONE: unmoved}
        if not self.is_chance(unmoved, n_rows):
            for name in list(self.families)[1:]:
                value = self._family(name).locate(batch, reference, tolerance)
                if value < unmoved - tolerance:
                    misfits[name] = value
        return misfits

    def _family(self, name: str) -> Family:
        return self.families[name]  # type: ignore[return-value]

    def _thumbnails(self, raw: Tensor, limit: int = MAX_ROWS) -> Tensor:
        # The geometry is many small decompositions, which a CPU does faster than a GPU.
        rows, scaler = self.sample(raw, limit), self.network.scaler
        return self.network.in_blocks(lambda block: thumbnails(scaler(block)), rows).cpu()
