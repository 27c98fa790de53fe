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
from .follower import FAMILIES, NONE, Follower

# A network with this much doubt on its own source has classes that overlap. Self-training would
# find no gap to hold the boundary in.
MAX_USUAL_DOUBT = 0.1
# Class shares that differ from the known ones by more than this have really moved.
MAX_SHARE_ERROR = 0.1


@dataclass(kw_only=True, eq=False, repr=False)
class DriftAdapter(OwnModel):
    """Learns how the inputs drift, undoes that, and classifies the result.

    Each family is fitted so that it carries a batch's mean and covariance back onto the
    source's. What no family explains is followed by self-training, while the steps are small.

    Given `model`, it trains no network of its own. It aligns the images' spectrum and the moments
    at each norm layer, follows the class shares, and self-trains where the classes are clusters.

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

    def _build(self, network: Network) -> Follower:
        return Follower(network, self.families)

    def _learn(self, model: Follower, source: Tensor, labels: Tensor, warmup: list[Tensor]) -> None:
        super()._learn(model, source, labels, warmup)
        model.study(source, labels, warmup)
        for domain in with_progress(warmup, self._title("Learning the drift")):
            self._step(model, domain)

    def _step(self, model: Follower, batch: Tensor) -> Step:
        account = model.locate(batch, learn=True)
        figures = {"family": account.family, "misfit": account.misfit, "doubt": account.doubt}
        if model.is_lost(account):
            return Step(
                status="uncertain",
                reason="the batch is too far from what the model knows",
                advice="Check some of its labels, and fit again on recent rows if they are wrong.",
                figures=figures,
            )
        actions = [] if account.family == NONE else [f"undid the {account.family} drift"]
        is_explained = model.is_chance(account.misfit, len(batch))
        can_learn = self.epochs and model.usual_doubt < MAX_USUAL_DOUBT
        if can_learn and not is_explained and self._self_train(model, batch):
            actions.append("self-trained")
        idle = "no drift to speak of" if is_explained else "a change that is best left alone"
        return Step(reason=" and ".join(actions) or idle, figures=figures)

    def _self_train(self, model: Follower, batch: Tensor) -> bool:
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
            model.enrol_student(), undone, labels[kept], self.epochs, self.rate, Tensor.float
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
