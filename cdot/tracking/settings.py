"""The tunable numbers of the drift models and their weights. The monitor's are beside its code."""

from dataclasses import dataclass, fields

from ..transport.checks import check_number

PIECES = (
    *("class shares", "zero and gain", "moving mixture", "covariate shift", "clusters"),
    *("retrained", "transport", "momentum", "earlier start", "components", "warp"),
)


@dataclass(frozen=True)
class Settings:
    """The defaults serve every stream. They can be changed so that their effect can be measured.

    Penalties and bonuses are log-priors, on the scale of one row's log-likelihood.

    Attributes
    ----------
    max_dimensions : wider tables are tracked on this many principal axes.
    tail : the degrees of freedom of each Student-t mixture component.
    complexity_penalty : the log-likelihood per column that a warp must gain, or that e times as
        many components must.
    memory : the forgetting factor of the covariances, per batch.
    velocity_gain : the weight of the latest move in the running mean of the velocity.
    momentum_bonus : for starting EM where the velocity points, once it has forecast well.
    deformation_penalty : on the logarithm of how far the classes move relative to each other.
    shares_penalty : on the KL divergence of a batch's class priors from the expected ones.
    motion_penalty : on the hypothesis that the classes have moved at all.
    overlap_penalty : on the mixture's Brier loss, since overlapping classes hide their boundary.
    misfit_penalty : on the hypothesis that the classes have changed shape.
    switching_penalty : on the squared fraction of the labels that a change of drift model alters.
    evidence_rows : the largest effective sample size of a batch. Real rows are not independent.
    half_life : the number of batches after which past evidence, and a past label, count half.
    tolerated_error : the classifier's estimated error at which the clusters model keeps half of
        its weight.
    rows_per_dimension : a batch with only this many rows per dimension halves that weight again.
    cluster_odds : the greatest weight of the clusters model, against 1 for the classifier.
    temperature : the divisor of the log-densities, where they are combined with the classifier's.
    relaxation : the transport step's KL weight on the class priors, where they are not held exact.
    balance_bonus : for holding the class priors exactly to the source's.
    label_weight : the number of source rows that a new label counts for, in retraining.
    label_trust : the power of the known labels' likelihood, in the drift models' weights.
    without : the names of any of `PIECES` to leave out.
    """

    max_dimensions: int = 60
    tail: float = 20.0
    complexity_penalty: float = 0.1
    memory: float = 0.5
    velocity_gain: float = 0.2
    momentum_bonus: float = 0.1
    deformation_penalty: float = 0.15
    shares_penalty: float = 0.3
    motion_penalty: float = 0.03
    overlap_penalty: float = 2.0
    misfit_penalty: float = 0.3
    switching_penalty: float = 0.5
    evidence_rows: float = 100.0
    half_life: float = 2.0
    tolerated_error: float = 0.09
    rows_per_dimension: float = 1.5
    cluster_odds: float = 1.5
    temperature: float = 2.0
    relaxation: float = 0.7
    balance_bonus: float = 0.05
    label_weight: float = 10.0
    label_trust: float = 0.4
    without: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for field in fields(self)[:-1]:
            check_number(field.name, getattr(self, field.name), positive=True)
        if not set(self.without) <= set(PIECES):
            raise ValueError(
                f"without must be a tuple of names from {PIECES}; got {self.without!r}."
            )

    @property
    def persistence(self) -> float:
        """The forgetting factor of past evidence, per batch."""
        return 0.5 ** (1 / self.half_life)
