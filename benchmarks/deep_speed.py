"""The speed of the deep methods, on generated data.

    python benchmarks/deep_speed.py training [--device cuda]
    python benchmarks/deep_speed.py calls [--device cuda] [--inputs NAME ...]

`training` sets `fit` against a plain float32 loop on the same network, batches and optimiser.
`calls` times each method's fit, adapt, predict, save and load, with a short pre-training.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from torch.nn.functional import cross_entropy

import pcada
from pcada import networks
from pcada.loading import METHODS
from pcada.losses import SMOOTHING
from pcada.training import BATCH_SIZE

# The shape of a row, the classes, and the rows of the source and of a batch.
INPUTS = {
    "digits": ((28, 28), 10, 5000, 64),
    "large-batch": ((28, 28), 10, 5000, 20_000),
    "colour": ((3, 40, 48), 50, 2000, 500),
    "table": ((8,), 2, 500, 100),
    "wide-table": ((2048,), 100, 10_000, 10_000),
}
FEW_STEPS = {"source_steps": 20, "episodes": 10}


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
    start = time.perf_counter()
    call()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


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


def training(device, **_):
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


def calls(device, inputs):
    for name in inputs:
        shape, n_classes, n_source, n_batch = INPUTS[name]
        X, y = generate(shape, n_classes, n_source)
        *warmup, batch = (
            generate(shape, n_classes, n, i + 1)[0] for i, n in enumerate([200] * 3 + [n_batch])
        )
        print(f"\n{name + ', seconds':22}     fit   adapt predict    save    load")
        for method in METHODS.values():
            model = method(device=device, progress=False)
            model.set_params(**{key: n for key, n in FEW_STEPS.items() if hasattr(model, key)})
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "model")
                steps = [
                    partial(model.fit, X, y, warmup),
                    partial(model.adapt, batch),
                    partial(model.predict, batch),
                    partial(model.save, path),
                    partial(pcada.load, path, device=device),
                ]
                print(f"{method.__name__:22}" + "".join(f"{seconds(step):8.3f}" for step in steps))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["training", "calls"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=list(INPUTS))
    options = vars(parser.parse_args())
    {"training": training, "calls": calls}[options.pop("part")](**options)


if __name__ == "__main__":
    main()
