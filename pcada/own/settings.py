"""Every tunable number of `DriftAdapter(model=...)`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """Chosen on seeds of the camera streams, and of COIL-20, that no figure is reported on.

    Attributes
    ----------
    memory : the images after which a running moment has forgotten all but 1/e of its past.
    caution : a family acts only on a gap of more than this many times what chance gives.
    possible_skew : the squared distance of class shares from the usual ones that the first pass
        allows for, before it knows them.
    max_gain : the most that a band of the spectrum is amplified.
    window : the latest outputs from which the class shares are estimated.
    concentration : the Dirichlet prior of a skewed mix, in rows a class.
    skew_penalty : minus the log prior odds of a skewed mix.
    glance, glance_evidence : a balanced stream gets a first pass only where this many of a batch's
        rows show this much evidence of a skew.
    clustered : the source's accuracy above which its classes count as clusters.
    min_strength : a family any weaker is no sign of drift, and does not start self-training.
    firmness : the weight of the KL penalty that holds pseudo-labels to the class shares.
    rounds : how often a batch is labelled, each time to train on more of it.
    steps, rate : Adam's steps in a round, and their size relative to each tensor of weights.
    """

    memory: float = 44.0
    caution: float = 1.0
    possible_skew: float = 0.4
    max_gain: float = 8.0
    window: int = 64
    concentration: float = 0.15
    skew_penalty: float = 3.0
    glance: int = 16
    glance_evidence: float = 0.0
    clustered: float = 0.95
    min_strength: float = 0.5
    firmness: float = 10.0
    rounds: int = 3
    steps: int = 2
    rate: float = 0.015
