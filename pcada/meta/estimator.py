"""PCAda, and the method that it extends."""

from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import ClassVar

import joblib
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted
from torch import Tensor
from torch.nn.functional import cross_entropy

from ..estimator import Limits, Locating, SourceOnly, Step
from ..networks import Network
from ..seeding import current_seed
from ..storage import PathLike
from ..training import descend, draw_batches, repeat, trainable
from .episodes import Checkpoint, MetaTrainer
from .learner import Learner, Settings, sgd

# The number of episodes, and the rows that one takes from each domain.
PRESETS = {"short": (400, 32), "full": (42_500, 64), "paper": (42_500, 64)}
PLAIN_SOURCE_STEPS = 5000
ONLINE_BATCH_SIZE = 64
# With no warm-up the source is the only domain, and the head has only the masks to get used to.
EPISODES_WITHOUT_WARMUP = 100


@dataclass(kw_only=True, eq=False, repr=False)
class _MetaLearned(SourceOnly):
    preset: str = "short"
    episodes: int | None = None
    batch_size: int | None = None
    inner_rate: float = 0.01
    outer_rate: float = 0.001
    alignment: float = 1.0
    online_steps: int = 10
    online_inner_rate: float = 0.01
    checkpoint: PathLike | None = None

    _limits: ClassVar[Limits] = {
        **dict.fromkeys(["episodes", "online_steps"], (Integral, 0, None)),
        **dict.fromkeys(["inner_rate", "outer_rate", "online_inner_rate"], (Real, 0, 1)),
        "batch_size": (Integral, 2, None),
        "alignment": (Real, 0, None),
    }

    def _learn(self, model: Learner, source: Tensor, labels: Tensor, warmup: list[Tensor]) -> None:
        episodes = PRESETS[self.preset][0] if warmup else EPISODES_WITHOUT_WARMUP
        episodes = episodes if self.episodes is None else self.episodes
        settings, seed = self._settings(), current_seed()
        trainer = MetaTrainer(model, settings, source, labels, warmup or [source])
        checkpoint = Checkpoint(self.checkpoint, self._job(trainer, episodes, seed))
        if not checkpoint.resume(trainer):
            self._pretrain(model.network, source, labels)
        trainer.run(episodes, seed, checkpoint, self._title("Meta-training"))
        model.remember(source, labels, settings)
        model.locate(warmup[-1] if warmup else source)

    def _pretrain(self, network: Network, source: Tensor, labels: Tensor) -> None:
        if self.preset != "paper":
            return super()._pretrain(network, source, labels)
        rows, labels = source.to(network.device), labels.to(network.device)
        optimiser = sgd(trainable(network), self.inner_rate)

        def step(batch: Tensor) -> None:
            logits = network(network.scaler(rows[batch]), fast=True).logits
            descend(optimiser, cross_entropy(logits, labels[batch]))

        n_steps = self.source_steps or PLAIN_SOURCE_STEPS
        batches = draw_batches(len(rows), self._settings().batch_size, n_steps)
        repeat(network.train(), step, [batches], self._title("Learning the source"))
        network.eval()
        return None

    def _step(self, model: Learner, batch: Tensor) -> Step:
        figures = model.meta_test(batch, self._online_settings(), self.online_steps)
        return Step(reason="adapted", figures=figures)

    def _settings(self) -> Settings:
        names = [field.name for field in fields(Settings) if hasattr(self, field.name)]
        given = {name: getattr(self, name) for name in names}
        given["batch_size"] = self.batch_size or PRESETS[self.preset][1]
        return Settings(**given, is_plain=self.preset == "paper")

    def _online_settings(self) -> Settings:
        return replace(
            self._settings(),
            batch_size=ONLINE_BATCH_SIZE,
            inner_rate=self.online_inner_rate,
            outer_rate=0.0,
        )

    def _job(self, trainer: MetaTrainer, episodes: int, seed: int) -> str:
        if self.checkpoint is None:
            return ""
        data = [tensor.cpu().numpy() for tensor in (trainer.rows, trainer.labels, trainer.sizes)]
        closed = getattr(trainer.learner.attention, "n_closed", None)
        parts = list(trainer.learner.state_dict()), closed, self.source_steps, self.pretrained
        job = joblib.hash([data, repr([trainer.settings, episodes, seed, parts])])
        return job + " plain" * trainer.settings.is_plain

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.checkpoint is not None and self.random_state is None:
            raise ValueError("To resume from a checkpoint, random_state must be a number.")
        if self.preset not in PRESETS:
            raise ValueError(f"preset must be one of {list(PRESETS)}, not {self.preset!r}.")


@dataclass(kw_only=True, eq=False, repr=False)
class PCAda(_MetaLearned, Locating):
    """Progressive conservative adaptation (Zhao et al., arXiv 2402.04573).

    `fit` pre-trains on the source and meta-trains on the warm-up domains. `adapt` is
    meta-testing: it keeps no image, of the source or of any batch.

    Parameters
    ----------
    prototypes, attention : switch the paper's two mechanisms off, for its ablation.
    preset : "short" (400 episodes, with batches of 32) or "full" (42,500, with batches of 64).
        "paper" is "full" with plain SGD throughout: no label smoothing, shifts, AdamW or decay.
    episodes, batch_size : in place of the preset's.
    inner_rate, outer_rate : the learning rates of meta-training (eq. 13 and 18).
    alignment : the weight of joint MMD in eq. 13 and 17.
    margin : Δ_d of eq. 9, as a share of the spacing of the prototypes.
    prototype_rate, prototype_weight : η_f of eq. 10, and η'_f of eq. 13.
    sparsity : the share of the channels that a mask closes.
    online_steps, online_inner_rate, online_outer_rate : the steps and rates of one `adapt`.
    checkpoint : a file to which meta-training saves every ten seconds, and from which it resumes.

    The others are those of `SourceOnly`.
    """

    prototypes: bool = True
    attention: bool = True
    margin: float = 0.1
    prototype_rate: float = 0.01
    prototype_weight: float = 0.1
    sparsity: float = 0.1
    online_outer_rate: float = 1e-4

    _limits: ClassVar[Limits] = {
        **_MetaLearned._limits,
        **dict.fromkeys(["margin", "prototype_weight"], (Real, 0, None)),
        **dict.fromkeys(["prototype_rate", "sparsity", "online_outer_rate"], (Real, 0, 1)),
    }

    @property
    def mask_(self) -> NDArray:
        """Which channels are open for the latest domain."""
        check_is_fitted(self)
        return self.model_.mask.bool().cpu().numpy()

    def _build(self, network: Network) -> Learner:
        return Learner(network, self.prototypes, self.sparsity if self.attention else None)

    def _online_settings(self) -> Settings:
        return replace(super()._online_settings(), outer_rate=self.online_outer_rate)


@dataclass(kw_only=True, eq=False, repr=False)
class EAML(_MetaLearned):
    """Evolution adaptive meta-learning (Liu, Long, Wang and Wang 2020).

    It meta-trains as `PCAda` does, without prototypes or attention. Online only the head learns,
    and `retention` weighs how closely its hidden layer keeps to that of the last domain.
    """

    retention: float = 0.1

    _limits: ClassVar[Limits] = {**_MetaLearned._limits, "retention": (Real, 0, None)}

    def _build(self, network: Network) -> Learner:
        return Learner(network, prototypes=False, sparsity=None)
