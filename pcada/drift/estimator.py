"""The recommended deep method."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from numbers import Real
from typing import ClassVar

from torch import Tensor

from ..estimator import Limits, Step
from ..networks import Network
from ..own.estimator import OwnModel
from ..own.settings import Settings
from ..pseudo_labels import balanced_labels, most_confident, predicted_shares, self_train
from ..runtime import with_progress
from .model import FAMILIES, NONE, CorrectedModel

# A network with this much divergence on its own source has classes that overlap. Self-training
# would find no low-density gap to hold the boundary in.
MAX_SOURCE_DIVERGENCE = 0.1
# Class priors that differ from the known ones by more than this have really moved.
MAX_SHARE_ERROR = 0.1


@dataclass(kw_only=True, eq=False, repr=False)
class DriftAdapter(OwnModel):
    """Learns how the inputs drift, undoes that, and classifies the result.

    Each family of maps T is fitted to minimise the 2-Wasserstein distance between Gaussians with
    the moments of T⁻¹(batch) and of the source. What no family explains is followed by gradual
    self-training (Kumar, Ma and Liang 2020), while the steps are small. `X` is a table (n,
    features), or images (n, height, width) or (n, channels, height, width).

    Given `model`, it trains no network of its own. It aligns the images' spectrum and the moments
    at each norm layer, follows label shift, and self-trains where the classes are clusters.

    Parameters
    ----------
    model : your own trained classifier, from a batch to logits or to an object with `.logits`. It
        is copied, and never changed. `families`, `backbone` and `source_steps` do not apply to it.
    families : the kinds of drift to consider, beside none. "shift" is an offset in each column
        of a table. "warp" is an affine warp of an image, with a change of contrast and
        brightness. "linear" is a steady linear map of either, and needs three warm-up domains.
    epochs, rate : the self-training on one batch. With 0 epochs no weight changes after `fit`.

    The others are those of `SourceOnly`.
    """

    families: Sequence[str] = ("shift", "warp", "linear")
    epochs: float = 2.0
    rate: float = 2e-3

    _limits: ClassVar[Limits] = {"epochs": (Real, 0, None), "rate": (Real, 0, 1)}

    def _settings(self) -> Settings:
        usual = Settings()
        return Settings(
            steps=ceil(usual.steps * self.epochs / DriftAdapter.epochs),
            rate=usual.rate * self.rate / DriftAdapter.rate,
        )

    def _build(self, network: Network) -> CorrectedModel:
        return CorrectedModel(network, self.families)

    def _learn(
        self, model: CorrectedModel, source: Tensor, labels: Tensor, warmup: list[Tensor]
    ) -> None:
        super()._learn(model, source, labels, warmup)
        model.fit_source(source, labels, warmup)
        for domain in with_progress(warmup, self._title("Learning the drift")):
            self._step(model, domain)

    def _step(self, model: CorrectedModel, batch: Tensor) -> Step:
        hypothesis = model.locate(batch, learn=True)
        figures = {
            "family": hypothesis.family,
            "misfit": hypothesis.misfit,
            "divergence": hypothesis.divergence,
        }
        if model.is_unreliable(hypothesis):
            return Step(
                status="uncertain",
                reason="the batch is too far from what the model knows",
                advice="Check some of its labels, and fit again on recent rows if they are wrong.",
                figures=figures,
            )
        actions = [] if hypothesis.family == NONE else [f"undid the {hypothesis.family} drift"]
        is_explained = model.is_chance(hypothesis.misfit, len(batch))
        can_learn = self.epochs and model.source_divergence < MAX_SOURCE_DIVERGENCE
        if can_learn and not is_explained and self._self_train(model, batch):
            actions.append("self-trained")
        idle = (
            "no significant drift"
            if is_explained
            else "no drift model explains the change, so the model was left as it is"
        )
        return Step(reason=" and ".join(actions) or idle, figures=figures)

    def _self_train(self, model: CorrectedModel, batch: Tensor) -> bool:
        rows = model.sample(batch)
        probabilities, known = model.probabilities(rows), model.shares.cpu()
        seen = predicted_shares(probabilities)
        if known[seen == 0].sum() > MAX_SHARE_ERROR:
            return False  # training without these classes would erase them
        sampling_error = (known * (1 - known) / len(rows)).sqrt().sum()
        if (seen - known).abs().sum() / 2 > MAX_SHARE_ERROR + sampling_error:
            model.shares.copy_(seen)
            return False
        labels = balanced_labels(probabilities, known)
        kept = most_confident(probabilities.gather(1, labels[:, None])[:, 0])
        undone = model.network.in_blocks(model.undo, rows[kept])
        self_train(
            model.student_to_train(), undone, labels[kept], self.epochs, self.rate, Tensor.float
        )
        return True

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if isinstance(self.families, str) or not set(self.families) <= set(FAMILIES):
            raise ValueError(
                f"families must be a list from {list(FAMILIES)}, not {self.families!r}."
            )
        if self.model is not None and set(self.families) != set(FAMILIES):
            raise ValueError("families does not apply to your own model. Leave it out.")
