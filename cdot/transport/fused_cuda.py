"""The passes of `passes` for float32 CUDA tensors, with the heaviest fused by Triton."""

import math
from collections.abc import Sequence
from functools import cache

import torch
import triton
import triton.language as tl

from .arrays import Array
from .pace import Pace
from .passes import (
    LIFT,
    LOG_FLOOR,
    along_line,
    product,
    read_gradient,
    rescale,
    row_entropies,
    step_rows,
    step_toward,
    sweep,
)
from .regularizers import SMOOTHING

__all__ = [
    "along_line",
    "product",
    "read_gradient",
    "rescale",
    "row_entropies",
    "step_rows",
    "step_toward",
    "sweep",
]

_ROW_TILE = 2048
_GROUP_TILE = 64, 32


@cache
def runs_on(device: torch.device) -> bool:
    """Triton comes with torch, but also needs a C compiler, Python's headers and a recent GPU."""
    ones = torch.ones(2, 2, device=device)
    try:
        exponentiate(ones, None, 1.0, ones[0].double())
    except Exception:
        return False
    return True


def exponentiate(logits: Array, penalty: Array | None, scale: float, potential: Array) -> Array:
    rows, width = logits.shape
    peaks = torch.empty(rows, dtype=potential.dtype, device=logits.device)
    penalty = None if penalty is None else penalty.to(logits.dtype).contiguous()
    with torch.cuda.device_of(logits):
        _exponentiate[(rows,)](
            logits, penalty, scale, potential.float(), peaks, width, LOG_FLOOR, _ROW_TILE
        )
    return peaks


def subtract_omega(logits: Array, rows: Array, columns: Array, strength: float) -> None:
    height, width = logits.shape
    limits = strength + math.log(strength), LOG_FLOOR
    with torch.cuda.device_of(logits):
        _subtract_omega[(height,)](logits, rows, columns, width, *limits, _ROW_TILE)


def column_squares(kernel: Array, row_scaling: Array, column_scaling: Array) -> Array:
    height, width = kernel.shape
    squares, scalings = kernel.new_empty(width), (row_scaling * LIFT, column_scaling)
    with torch.cuda.device_of(kernel):
        _column_squares[(triton.cdiv(width, _GROUP_TILE[1]),)](
            kernel, *(each.float() for each in scalings), squares, height, width, *_GROUP_TILE
        )
    return squares.double() / LIFT**2


def step_classes(
    kernel: Array,
    row_scaling: Array,
    column_scaling: Array,
    classes: Sequence[slice],
    held: Array,
    velocity: Array,
    strength: float,
    pace: Pace,
) -> Array:
    width = kernel.shape[1]
    bounds = torch.tensor([0, *(rows.stop for rows in classes)]).to(
        kernel.device, non_blocking=True
    )
    # One axis, since CUDA's second and third hold only 65,535 programs.
    grid = (len(classes) * triton.cdiv(width, _GROUP_TILE[1]),)
    sums = torch.empty((*grid, 3), dtype=kernel.dtype, device=kernel.device)
    arrays = kernel, row_scaling.float(), column_scaling.float(), bounds, held, velocity, sums
    with torch.cuda.device_of(kernel):
        _step_classes[grid](*arrays, width, strength, *pace, SMOOTHING, *_GROUP_TILE)
    return sums.sum(0, dtype=torch.float64)


@triton.jit
def _load_logits(
    logits: tl.tensor,
    penalty: tl.tensor,
    scale: tl.tensor,
    potential: tl.tensor,
    row: tl.tensor,
    columns: tl.tensor,
    inside: tl.tensor,
) -> tl.tensor:
    values = tl.load(logits + row + columns, inside)
    if penalty is not None:
        values -= tl.load(penalty + row + columns, inside)
    return tl.where(inside, scale * values + tl.load(potential + columns, inside), float("-inf"))


@triton.jit
def _exponentiate(
    logits: tl.tensor,
    penalty: tl.tensor,
    scale: tl.tensor,
    potential: tl.tensor,
    peaks: tl.tensor,
    width: tl.tensor,
    floor: tl.constexpr,
    tile: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64) * width
    highest = tl.full((tile,), float("-inf"), tl.float32)
    for start in range(0, width, tile):
        columns = start + tl.arange(0, tile)
        values = _load_logits(logits, penalty, scale, potential, row, columns, columns < width)
        highest = tl.maximum(highest, values)
    peak = tl.max(highest)
    tl.store(peaks + tl.program_id(0), peak)
    for start in range(0, width, tile):
        columns = start + tl.arange(0, tile)
        values = _load_logits(logits, penalty, scale, potential, row, columns, columns < width)
        tl.store(logits + row + columns, tl.exp(tl.maximum(values - peak, floor)), columns < width)


@triton.jit
def _subtract_omega(
    logits: tl.tensor,
    rows: tl.tensor,
    table: tl.tensor,
    width: tl.tensor,
    most: tl.tensor,
    floor: tl.constexpr,
    tile: tl.constexpr,
) -> None:
    row, offset = logits + tl.program_id(0).to(tl.int64) * width, tl.load(rows + tl.program_id(0))
    for start in range(0, width, tile):
        columns = start + tl.arange(0, tile)
        inside = columns < width
        values = tl.load(row + columns, inside, 0.0)
        z = tl.minimum(
            tl.maximum(values + offset + tl.load(table + columns, inside, 0.0), floor), most
        )
        softplus = tl.maximum(z, 0.0) + tl.log(1 + tl.exp(-tl.abs(z)))
        omega = softplus * (1 - tl.log(1 + softplus) / (2 + softplus))
        for _ in tl.static_range(3):
            image = tl.exp(z - omega)
            omega = image * (1 + omega) / (1 + image)
        tl.store(row + columns, values - omega, inside)


@triton.jit
def _load_mass(
    kernel: tl.tensor,
    u: tl.tensor,
    v: tl.tensor,
    rows: tl.tensor,
    end: tl.tensor,
    columns: tl.tensor,
    width: tl.tensor,
    smoothing: tl.tensor,
) -> tuple:
    """A tile of the smoothed plan, where it lies in the matrices, and which entries exist."""
    place = rows[:, None] * width + columns[None, :]
    inside = (rows[:, None] < end) & (columns[None, :] < width)
    scaling = (
        tl.load(u + rows, rows < end)[:, None] * tl.load(v + columns, columns < width)[None, :]
    )
    return (
        tl.where(inside, tl.load(kernel + place, inside) * scaling + smoothing, 0.0),
        place,
        inside,
    )


@triton.jit
def _column_squares(
    kernel: tl.tensor,
    u: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    tall: tl.constexpr,
    wide: tl.constexpr,
) -> None:
    columns = tl.program_id(0) * wide + tl.arange(0, wide)
    squares = tl.zeros((tall, wide), tl.float32)
    for start in range(0, height, tall):
        rows = start + tl.arange(0, tall).to(tl.int64)
        mass, _place, _inside = _load_mass(kernel, u, v, rows, height, columns, width, 0.0)
        squares += mass * mass
    tl.store(out + columns, tl.sum(squares, 0), columns < width)


@triton.jit
def _step_classes(
    kernel: tl.tensor,
    u: tl.tensor,
    v: tl.tensor,
    bounds: tl.tensor,
    held: tl.tensor,
    velocity: tl.tensor,
    sums: tl.tensor,
    width: tl.tensor,
    strength: tl.tensor,
    plain: tl.tensor,
    scaled: tl.tensor,
    momentum: tl.tensor,
    smoothing: tl.constexpr,
    tall: tl.constexpr,
    wide: tl.constexpr,
) -> None:
    group, strip = tl.program_id(0) // tl.cdiv(width, wide), tl.program_id(0) % tl.cdiv(width, wide)
    first, end = tl.load(bounds + group), tl.load(bounds + group + 1)
    columns = strip * wide + tl.arange(0, wide)
    squares = tl.zeros((tall, wide), tl.float32)
    for start in range(first, end, tall):
        rows = start + tl.arange(0, tall).to(tl.int64)
        mass, _place, _inside = _load_mass(kernel, u, v, rows, end, columns, width, smoothing)
        squares += mass * mass
    factor = strength / tl.sqrt(tl.where(columns < width, tl.sum(squares, 0), 1.0))
    linear, square, along = tl.zeros_like(squares), tl.zeros_like(squares), tl.zeros_like(squares)
    for start in range(first, end, tall):
        rows = start + tl.arange(0, tall).to(tl.int64)
        mass, place, inside = _load_mass(kernel, u, v, rows, end, columns, width, smoothing)
        here, speed = tl.load(held + place, inside, 0.0), tl.load(velocity + place, inside, 0.0)
        gradient = mass * factor[None, :]
        residual = gradient - here
        damped = residual / (1 + tl.maximum(gradient, here))
        linear += mass * residual
        square += mass * residual * damped
        along += mass * residual * speed
        step = plain * residual + scaled * damped
        speed = momentum * speed + step
        tl.store(velocity + place, speed, inside)
        tl.store(held + place, here + step + momentum * speed, inside)
    out = sums + 3 * tl.program_id(0).to(tl.int64)
    tl.store(out, tl.sum(linear))
    tl.store(out + 1, tl.sum(square))
    tl.store(out + 2, tl.sum(along))
