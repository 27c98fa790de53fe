"""Put three pretrained networks behind a camera that goes out of focus, and adapt each.

    pip install ".[deep]" transformers
    python examples/own_network.py [photo ...]

It downloads the networks. The frames are random crops of your photos, or else of scikit-learn's
two. No labels are needed: the score is how often a blurred frame gets the label that the
network gives the same frame in focus.
"""

import argparse
from collections.abc import Callable

import numpy as np
import timm
import torch
from PIL import Image
from sklearn.datasets import load_sample_images
from torch import nn
from torchvision.transforms import v2

import pcada
from cdot.datasets import corrupt_images

SIDE, BATCH_SIZE, N_SOURCE = 224, 16, 32
SEVERITIES = 0.0, 0.1, 0.2, 0.2

Prepare = Callable[[np.ndarray], torch.Tensor]


def from_timm(name: str) -> tuple[nn.Module, Prepare]:
    module = timm.create_model(name, pretrained=True).eval()
    config = timm.data.resolve_model_data_config(module)
    normalise = v2.Normalize(config["mean"], config["std"])
    return module, lambda frames: normalise(torch.from_numpy(frames) / 255)


def from_transformers(name: str) -> tuple[nn.Module, Prepare]:
    from transformers import AutoImageProcessor, AutoModelForImageClassification

    processor = AutoImageProcessor.from_pretrained(name)
    module = AutoModelForImageClassification.from_pretrained(name).eval()
    return module, lambda frames: processor(list(frames), return_tensors="pt").pixel_values


NETWORKS = {
    "resnet18.a1_in1k": from_timm,
    "vit_tiny_patch16_224.augreg_in21k_ft_in1k": from_timm,
    "microsoft/resnet-50": from_transformers,
}


def film(photos: list[Image.Image], n_frames: int) -> np.ndarray:
    """Random crops, as (n, 3, height, width) bytes."""
    crop = v2.Compose([v2.RandomResizedCrop(SIDE, scale=(0.3, 1)), v2.PILToTensor()])
    return np.stack([crop(photos[i % len(photos)]) for i in range(n_frames)])


def follow(module: nn.Module, prepare: Prepare, photos: list[Image.Image]) -> None:
    source = prepare(film(photos, N_SOURCE))
    unadapted = pcada.DriftAdapter(model=module).fit(source)
    adapter = pcada.DriftAdapter(model=module).fit(source)
    for severity in SEVERITIES:
        sharp = film(photos, BATCH_SIZE)
        batch = prepare(corrupt_images(sharp, "blur", severity))
        labels = unadapted.predict(prepare(sharp))
        before, after = unadapted.score(batch, labels), adapter.adapt(batch).score(batch, labels)
        reason = adapter.history_[-1].reason
        print(f"  blur {severity:.1f}: unadapted {before:4.0%}, adapted {after:4.0%} ({reason})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", nargs="*", type=lambda path: Image.open(path).convert("RGB"))
    photos = parser.parse_args().photos or list(map(Image.fromarray, load_sample_images().images))
    for name, load in NETWORKS.items():
        print(name)
        torch.manual_seed(0)
        follow(*load(name), photos)


if __name__ == "__main__":
    main()
