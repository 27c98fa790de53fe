"""DriftAdapter and its peers, given a trained network and a drifting camera. See docs/camera.md.

    python benchmarks/camera.py [batchnorm groupnorm coil speed] [--seed N]

It reads camera/ and real/coil20-turntable.npz from the folder that CDOT_DATA names.
"""

import argparse
import os
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from stopwatch import timed
from torch import nn

import cdot
import pcada
from cdot.datasets.camera import CAMERA_FAULTS, corrupt_images
from pcada.training import draw_offsets, shift

Batches = list[tuple[NDArray, NDArray]]

ROWS = 64
SEVERITIES = {"gradual": (0.25, 0.5, 0.75, 1, 0.6, 0.3), "abrupt": (1,) * 6, "clean": (0,) * 6}
# The severities that each fault takes in turn, whether the classes are skewed, and a batch's rows.
STREAMS = {
    "gradual": ("gradual", False, ROWS),
    "small": ("gradual", False, 8),
    "abrupt": ("abrupt", False, ROWS),
    "skewed": ("gradual", True, ROWS),
    "clean": ("clean", False, ROWS),
    "clean-skewed": ("clean", True, ROWS),
}
PEERS = "BatchStatistics", "TENT", "ROID", "LAME"


def network(norm: str, n_channels: int = 3, n_classes: int = 10) -> nn.Module:
    layers: list[nn.Module] = []
    for width, pools in ((16, True), (32, True), (64, False), (64, True), (128, False)):
        normalise = nn.BatchNorm2d(width) if norm == "batchnorm" else nn.GroupNorm(4, width)
        layers += [nn.Conv2d(n_channels, width, 3, padding=1, bias=False), normalise, nn.ReLU()]
        layers += [nn.MaxPool2d(2)] * pools
        n_channels = width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, n_classes))


def camera_stream(X: NDArray, y: NDArray, name: str, seed: int) -> Batches:
    """No image comes twice. A skewed batch draws its class priors from a Dirichlet(0.1)."""
    course, is_skewed, size = STREAMS[name]
    rng, unused, batches = np.random.default_rng(seed), np.ones(len(y)), []
    for fault in CAMERA_FAULTS:
        for severity in SEVERITIES[course]:
            odds = unused * (rng.dirichlet([0.1] * 10)[y] + 1e-3 if is_skewed else 1)
            rows = rng.choice(len(y), ROWS, replace=False, p=odds / odds.sum())
            unused[rows] = 0
            images = corrupt_images(X[rows], fault, severity, rng) / np.float32(255)
            batches += [(images[i : i + size], y[rows[i : i + size]]) for i in range(0, ROWS, size)]
    return batches


def methods(model: nn.Module, X: NDArray, y: NDArray) -> Iterator[tuple[str, Callable]]:
    """Each adapts to a batch, and labels it."""

    def online(method: Any) -> Callable:
        return lambda batch: method.adapt(batch).predict(batch)

    yield "Unadapted", torch.no_grad()(lambda batch: model(torch.tensor(batch)).argmax(1).numpy())
    for name in PEERS:
        yield name, online(getattr(pcada, name)(model=model, device="cpu"))
    yield "DriftAdapter", online(pcada.DriftAdapter(model=model, device="cpu").fit(X, y))
    yield "with no fit", online(pcada.DriftAdapter(model=model, device="cpu"))


def report(title: str, model: nn.Module, source: tuple[NDArray, NDArray], batches: Batches) -> None:
    print(f"{title:24}", end="")
    for name, label in methods(model, *source):
        accuracy = np.mean([np.mean(label(X) == y) for X, y in batches])
        print(f"  {name} {100 * accuracy:.1f}", end="", flush=True)
    print()


def camera(folder: Path, part: str, seed: int) -> None:
    norm = "batchnorm" if part == "speed" else part
    data, model = dict(np.load(folder / "cifar10.npz")), network(norm).eval()
    model.load_state_dict(load_file(folder / f"{norm}.safetensors"))
    source = data["X_source"] / np.float32(255), data["y_source"]
    if part == "speed":
        for name in ("gradual", "skewed"):
            speed(
                name, dict(methods(model, *source)), camera_stream(data["X"], data["y"], name, seed)
            )
        return
    for name in STREAMS if norm == "batchnorm" else ("gradual", "skewed", "clean", "clean-skewed"):
        report(f"{norm} {name}", model, source, camera_stream(data["X"], data["y"], name, seed))


def speed(title: str, labellers: dict[str, Callable], batches: Batches) -> None:
    """The two take turns at each batch, so that other work on the machine slows both alike.

    The first batch is not timed: it holds each method's set-up, and seconds of torch's imports.
    """
    seconds = dict.fromkeys(("TENT", "DriftAdapter"), 0.0)
    for name in seconds:
        labellers[name](batches[0][0])
    for X, _ in batches[1:]:
        for name in seconds:
            seconds[name] += timed(partial(labellers[name], X), time.process_time)[0]
    print(f"{title}: {seconds['DriftAdapter'] / seconds['TENT']:.2f} of TENT's processor time")


def turntable(path: Path, seed: int) -> None:
    """A network learns COIL-20's first 20°, and the objects then turn 20° a batch."""
    data = np.load(path)
    X, y, turn = data["X"][:, None] / np.float32(255), data["y"].astype(np.int64), data["t"]
    source, *batches = [(X[turn == t], y[turn == t]) for t in np.unique(turn)]
    images, labels = map(torch.tensor, source)
    for repeat in range(3):
        torch.manual_seed(seed + repeat)
        model = network("batchnorm", 1, 20)
        optimiser = torch.optim.Adam(model.parameters(), 2e-3)
        for _ in range(100):
            shifted = shift(images, draw_offsets(images, [len(images)]))
            nn.functional.cross_entropy(model(shifted), labels).backward()
            optimiser.step()
            optimiser.zero_grad()
        report(f"COIL-20, network {repeat}", model.eval(), source, batches)


def main() -> None:
    parser = argparse.ArgumentParser(description="DriftAdapter behind a drifting camera.")
    parts = "batchnorm", "groupnorm", "coil", "speed"
    parser.add_argument("parts", nargs="*", default=parts, help=", ".join(parts))
    parser.add_argument("--seed", type=int, default=200)
    arguments = parser.parse_args()
    if not set(arguments.parts) <= set(parts):
        parser.error(f"choose parts from {', '.join(parts)}")
    if "CDOT_DATA" not in os.environ:
        parser.error("set CDOT_DATA to the folder that holds camera/ and real/")
    folder = Path(os.environ["CDOT_DATA"])
    warnings.simplefilter("ignore", cdot.TrackingWarning)
    for part in arguments.parts:
        if part == "coil":
            turntable(folder / "real" / "coil20-turntable.npz", arguments.seed)
        else:
            camera(folder / "camera", part, arguments.seed)


if __name__ == "__main__":
    main()
