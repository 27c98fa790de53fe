"""What DriftAdapter keeps of a user's model, and how one batch changes it."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Self

import torch
from numpy.typing import NDArray
from torch import Tensor

from ..estimator import Step
from .adapted import Adapted
from .alignment import Aligner, Alignment
from .network import blocks, calibrated
from .report import report
from .shares import Mix
from .student import Student, has_lost_its_clusters


@dataclass(frozen=True)
class Follower:
    """A step makes a new one, so a step that fails changes nothing.

    Attributes
    ----------
    like : no rows, of the shape and type that the model takes.
    mix : the aligned network's latest outputs, and the class shares that they show.
    student : there is one only while the aligned network has lost its clusters.
    latest : the last batch and its logits, which `predict` reuses. It is not saved.
    """

    aligner: Aligner
    like: Tensor
    alignment: Alignment
    mix: Mix
    student: Student | None = None
    latest: tuple[Tensor, Tensor] | None = field(default=None, repr=False)

    @classmethod
    def start(cls, aligner: Aligner, rows: Tensor) -> Self:
        return cls(aligner, rows[:0].cpu().clone(), Alignment(), Mix.start(aligner.source.shares))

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
            student = self.student or Student(self.aligner.network, Mix.start(mix.usual), self.like)
            student = student.after(rows, mix, rules, keys)
        now = replace(now, student=student)
        by_student = student is not None and student.answers
        if student and by_student:
            mix, proba = student.mix, student.mix.recent[-len(rows) :]
        elif len(rows) == len(batch):
            now = replace(now, latest=(batch, source.power * logits.cpu() + mix.bias))
        return now, report(self.aligner, now.alignment, mix, proba, by_student)

    def located(self, batch: Tensor) -> Self:
        """Aligned to this batch alone."""
        fresh = self.start(self.aligner, batch)
        return replace(fresh._aligned(batch[:: len(blocks(batch))])[0], student=self.student)

    def _aligned(self, rows: Tensor) -> tuple[Self, Tensor]:
        """Aligning a skewed batch to the usual classes would erase it, so its mix comes first."""
        aligner, shares = self.aligner, self.mix.usual
        if self._may_be_skewed(rows):
            logits = aligner.follow(self.alignment, rows, None)[1]
            shares = self.mix.after(self._calibrated(logits), aligner.rules).shares
        alignment, logits = aligner.follow(self.alignment, rows, shares)
        mix = self.mix.after(self._calibrated(logits), aligner.rules)
        return replace(self, alignment=alignment, mix=mix, latest=None), logits

    def _may_be_skewed(self, rows: Tensor) -> bool:
        """A glance at a few rows spares most batches of a balanced stream a second pass."""
        rules = self.aligner.rules
        if self.mix.is_skewed or len(rows) <= rules.glance:
            return True
        few = rows[torch.linspace(0, len(rows) - 1, rules.glance).long()]
        proba = self._calibrated(self.aligner.logits(few, self.alignment.states))
        return Mix.start(self.mix.usual).after(proba, rules).evidence > rules.glance_evidence

    def _calibrated(self, logits: Tensor) -> NDArray:
        return calibrated(logits, self.aligner.source.power)


def _is_same(rows: Tensor, others: Tensor) -> bool:
    return (rows.device, rows.dtype) == (others.device, others.dtype) and rows.equal(others)
