"""Every tunable number of `DriftAdapter(model=...)`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """Chosen on seeds of the camera streams, and of COIL-20, that no figure is reported on.

    Attributes
    ----------
    memory : the images after which a running moment has forgotten all but 1/e of its past.
    caution : a family acts only on a gap of more than this many times what chance gives.
    possible_skew, expected_skew : the squared distance of a batch's class priors from the source's
        that alignment allows for, after a balanced batch and after a skewed one.
    max_gain : the most that a band of the spectrum is amplified.
    window : the latest outputs from which the class priors are estimated.
    concentration : the Dirichlet prior of a skewed mix, in rows a class.
    skew_penalty : minus the log prior odds of a skewed mix.
    clustered : the source's accuracy above which its classes count as clusters.
    min_strength : a family any weaker is no sign of drift, and does not start self-training.
    max_risk, max_risk_ratio : a student answers only while its expected error on new rows is at
        most this, or this fraction of the aligned network's.
    risk_memory : the batches over which those errors are averaged.
    marginal_penalty : the weight of the KL penalty that holds pseudo-labels to the class priors.
    rounds : how often a batch is labelled, each time to train on more of it.
    steps, rate : Adam's steps in a round, and their size relative to each tensor of weights.
    """

    memory: float = 44.0
    caution: float = 1.5
    possible_skew: float = 0.3
    expected_skew: float = 1.0
    max_gain: float = 16.0
    window: int = 64
    concentration: float = 0.15
    skew_penalty: float = 3.0
    clustered: float = 0.95
    min_strength: float = 0.5
    max_risk: float = 0.1
    max_risk_ratio: float = 0.5
    risk_memory: float = 10.0
    marginal_penalty: float = 10.0
    rounds: int = 3
    steps: int = 2
    rate: float = 0.015
