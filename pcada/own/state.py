"""What DriftAdapter keeps of a user's model, and how one batch changes it."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..estimator import Step
from .adapted import Adapted
from .alignment import Aligner, Alignment
from .network import blocks, calibrated
from .priors import PriorEstimate
from .report import report
from .student import Student, has_lost_its_clusters


@dataclass(frozen=True)
class AdaptationState:
    """A step makes a new one, so a step that fails changes nothing.

    Attributes
    ----------
    like : no rows, of the shape and type that the model takes.
    mix : the aligned network's latest outputs, and the class priors that they show.
    student : there is one only while the aligned network has lost its clusters.
    latest : the last batch and its logits, which `predict` reuses. It is not saved.
    """

    aligner: Aligner
    like: Tensor
    alignment: Alignment
    mix: PriorEstimate
    student: Student | None = None
    latest: tuple[Tensor, Tensor] | None = field(default=None, repr=False)

    @classmethod
    def start(cls, aligner: Aligner, rows: Tensor) -> Self:
        return cls(
            aligner, rows[:0].cpu().clone(), Alignment(), PriorEstimate.start(aligner.source)
        )

    @property
    def device(self) -> torch.device:
        return self.aligner.network.device

    def module(self, copy: bool = False) -> Adapted:
        aligner = self.aligner
        if self.student and self.student.answers:
            module = Adapted(self.student.network, [], Student.POWER, self.student.mix.bias)
        else:
            maps = [(aligner.families[site], x) for site, x in self.alignment.states.items()]
            module = Adapted(aligner.network, maps, aligner.source.power, self.mix.bias)
        return deepcopy(module) if copy else module

    def logits(self, rows: Tensor) -> Tensor:
        if self.latest and _is_same(rows, self.latest[0]):
            return self.latest[1].clone()
        if not len(rows):
            return torch.empty(0, len(self.mix.usual))
        return torch.cat(list(map(self.module(), blocks(rows)))).cpu()

    def after(self, batch: Tensor, keys: tuple[int, ...]) -> tuple[Self, Step]:
        """`keys` seed the self-training."""
        source, rules = self.aligner.source, self.aligner.rules
        # Rows that are evenly spread stand for a batch too large for one pass.
        rows = batch[:: len(blocks(batch))]
        now, logits = self._aligned(rows)
        proba = self._calibrated(logits)
        mix, student = now.mix, None
        strength = max(now.alignment.strengths.values(), default=0)
        has_drifted = self.student is not None or strength > rules.min_strength
        if rules.steps and has_drifted and has_lost_its_clusters(source, mix, rules):
            student = self.student or Student(
                self.aligner.network, PriorEstimate.start(source), self.like
            )
            student = student.after(rows, mix, rules, keys)
        now = replace(now, student=student)
        answering = student if student and student.answers else None
        if not answering and len(rows) == len(batch):
            now = replace(now, latest=(batch, source.power * logits.cpu() + mix.bias))
        return now, report(self.aligner, now.alignment, mix, proba, answering)

    def located(self, batch: Tensor) -> Self:
        """Aligned to this batch alone."""
        fresh = self.start(self.aligner, batch)
        return replace(fresh._aligned(batch[:: len(blocks(batch))])[0], student=self.student)

    def _aligned(self, rows: Tensor) -> tuple[Self, Tensor]:
        """One pass, which allows for a skew that only its own outputs can measure."""
        aligner, rules, past = self.aligner, self.aligner.rules, self.alignment
        skew = rules.expected_skew if self.mix.is_skewed else rules.possible_skew
        alignment, logits = aligner.align(past, rows, self.mix.usual, skew)
        mix = self.mix.after(self._calibrated(logits), rules)
        if not past.n_rows:
            # The first batch has no past to lean on, so it is aligned again to its own priors.
            alignment, logits = aligner.align(past, rows, mix.priors, 0)
            mix = self.mix.after(self._calibrated(logits), rules)
        alignment = aligner.with_priors(past, alignment, mix.priors)
        return replace(self, alignment=alignment, mix=mix, latest=None), logits

    def _calibrated(self, logits: Tensor) -> NDArray:
        return calibrated(logits, self.aligner.source.power)


def _is_same(rows: Tensor, others: Tensor) -> bool:
    if (rows.device, rows.dtype) != (others.device, others.dtype):
        return False
    if rows.is_cpu and rows.dtype == torch.float32:
        return np.array_equal(rows.numpy(), others.numpy())  # several times as fast
    return rows.equal(others)
