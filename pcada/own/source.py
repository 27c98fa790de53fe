"""What is known of the source: from a sample of it, or from the model alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cdot.tracking.monitor import Baseline
from cdot.tracking.probability import sharpened, softmax

from .family import Family, Reference
from .network import Tapped, blocks


@dataclass(frozen=True)
class Source:
    """No image is kept.

    Attributes
    ----------
    references : by site.
    present : the classes that the references describe.
    priors : the mean of the calibrated probabilities.
    power : the inverse temperature that calibrates them.
    accuracy, confidence : on the sample, before calibration. With no labels they are equal.
    n_rows : in the sample. With none it is 0, and the accuracy is unknown.
    """

    references: dict[str, Reference]
    present: NDArray
    priors: NDArray
    power: float = 1.0
    accuracy: float = 0.0
    confidence: float = 0.0
    n_rows: int = 0
    is_labelled: bool = False

    @classmethod
    def of_sample(
        cls, network: Tapped, families: list[Family], rows: Tensor, labels: NDArray | None
    ) -> Self:
        by_site = {family.site: family for family in families}
        measured: dict[str, list[Tensor]] = {site: [] for site in by_site}

        def measure(site: str, x: Tensor) -> Tensor:
            if site in by_site:
                measured[site].append(by_site[site].measure(by_site[site].encode(x)))
            return x

        logits = torch.cat([network(block, measure) for block in blocks(rows)])
        if not logits.isfinite().all():
            raise ValueError("model gives NaN or infinity on the source. Check its scale.")
        proba = softmax(logits.double().cpu().numpy())
        confidence = accuracy = float(proba.max(axis=1).mean())
        power = 1.0
        if labels is not None:
            baseline = Baseline.of(proba, labels, np.ones(len(labels)))
            # The sample may be the model's training images, on which it is too accurate.
            power, accuracy = min(baseline.power, 1.0), baseline.accuracy
        present, codes = np.unique(
            proba.argmax(axis=1) if labels is None else labels, return_inverse=True
        )
        members = torch.nn.functional.one_hot(torch.from_numpy(codes)).to(logits)
        references = {
            site: Reference.of(family, torch.cat(measured[site]), members)
            for site, family in by_site.items()
        }
        counts = sharpened(proba, power).sum(axis=0)
        # A row more for each absent class too would outweigh a small sample of a few classes.
        counts += np.where(np.bincount(present, minlength=len(counts)), 1, 1 / len(counts))
        priors = counts / counts.sum()
        return cls(
            references, present, priors, power, accuracy, confidence, len(rows), labels is not None
        )

    @classmethod
    def of_model(cls, network: Tapped, families: list[Family], n_classes: int) -> Self:
        """BatchNorm remembers its source's moments. Other layers remember nothing."""
        norms, references = network.norms(), {}
        for family in families:
            layer = norms.get(family.site)
            if layer is not None and getattr(layer, "running_mean", None) is not None:
                mean, variance = (layer.get_buffer(f"running_{x}").float() for x in ("mean", "var"))
                moments, unknown = torch.cat([mean, variance + mean**2]), mean.new_zeros(())
                references[family.site] = Reference(moments, moments[None][:0], unknown, unknown)
        return cls(references, np.zeros(0, dtype=np.int64), np.full(n_classes, 1 / n_classes))
