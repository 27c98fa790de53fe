"""Time `fit` against a plain float32 loop with the same network, batches and optimiser."""

import argparse
from functools import partial
from unittest.mock import patch

import numpy as np
import torch
from stopwatch import timed
from torch.nn.functional import cross_entropy

import pcada
from pcada import networks
from pcada.losses import SMOOTHING
from pcada.training import BATCH_SIZE


def generate(shape, n_classes, n_rows, step=0):
    """One pattern a class, with noise, fading a little at each step."""
    patterns, rng = (
        np.random.default_rng(0).random((n_classes, *shape)),
        np.random.default_rng(step),
    )
    y = np.arange(n_rows) % n_classes
    X = (200 - 10 * step) * patterns[y] + 50 * rng.random((n_rows, *shape), dtype=np.float32)
    return X.astype(np.uint8 if len(shape) > 1 else np.float32), y


def seconds(call):
    def finish():
        call()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()

    return timed(finish)[0]


def plain_loop(X, y, backbone, steps, device):
    network = networks.Network(backbone, X.shape[1:], y.max() + 1, pretrained=False)
    extractor = network.extractor.to(device, memory_format=torch.contiguous_format).train()
    head, X, y = (
        network.head.to(device),
        torch.tensor(X, device=device) / 255,
        torch.tensor(y, device=device),
    )
    optimiser = torch.optim.AdamW([*extractor.parameters(), *head.parameters()])
    for _ in range(steps):
        rows = torch.randint(len(X), (BATCH_SIZE,), device=device)
        logits = head(extractor(X[rows]).flatten(1)).logits
        optimiser.zero_grad()
        cross_entropy(logits, y[rows], label_smoothing=SMOOTHING).backward()
        optimiser.step()


def whole_fit(X, y, backbone, steps, device, bfloat16=True):
    allowed = bfloat16 and networks.has_bfloat16(torch.device(device))
    with patch.object(networks, "has_bfloat16", return_value=allowed):
        options = {"pretrained": False, "source_steps": steps, "device": device, "progress": False}
        pcada.SourceOnly(backbone=backbone, **options).fit(X, y)


def main(device):
    loops = {
        "plain": plain_loop,
        "float32": partial(whole_fit, bfloat16=False),
        "default": whole_fit,
    }
    print(f"bfloat16 in hardware: {networks.has_bfloat16(torch.device(device))}")
    for backbone, shape, steps in [("lenet", (1, 28, 28), 100), ("resnet18", (3, 64, 64), 6)]:
        X, y = generate(shape, 10, 2000)
        steps *= 1 if device == "cpu" else 20
        for loop in loops.values():
            loop(X, y, backbone, 1, device)
        rounds = [
            [seconds(partial(loop, X, y, backbone, steps, device)) for loop in loops.values()]
            for _ in range(2)
        ]
        best = np.min(rounds, axis=0)
        for name, taken in zip(loops, best, strict=True):
            rate = steps * BATCH_SIZE / taken
            print(f"{backbone:9}{name:8}{rate:9,.0f} images/s {best[0] / taken:5.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    main(parser.parse_args().device)
