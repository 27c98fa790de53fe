"""Knowing a row again, in whichever file it comes.

Saving a table again may change the last digits, and a hash cannot allow for that. So a row has a
`key`, the hash of its time and its features in single precision, and a `remainder`, one number for
the digits that the key leaves out, which is compared to a tolerance. The rows of one key are
numbered from 0 as they are first met, and key and number make the row's `id`.
"""

import zlib
from collections.abc import Iterable

import numpy as np
import pandas as pd

# For each feature. A spreadsheet keeps 15 digits, and a feature's weight is under 2.
TOLERANCE = 2e-14


def fingerprints(
    times: np.ndarray, columns: Iterable[np.ndarray], names: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's key and remainder. Saved states hold them, so they must never change."""
    keys = _scramble((times + 0.0 if times.dtype.kind in "iuf" else times).view(np.uint64))
    remainders = np.zeros(len(times))
    for name, values in zip(names, columns, strict=True):
        salt = zlib.crc32(name.casefold().encode())
        with np.errstate(all="ignore"):
            rounded = values.astype(np.float32) + np.float32(0)
            lost = (values - rounded) / values
        lost[~np.isfinite(lost)] = 0
        remainders += (1 + salt / 2**32) * lost
        bits = np.nan_to_num(rounded, nan=np.inf).view(np.uint32)
        keys += _scramble(bits + np.uint64(salt << 32))
    return keys, remainders


def numbered(keys: np.ndarray) -> np.ndarray:
    """The ids of rows that are all new."""
    repeats = pd.Series(keys).groupby(keys, sort=False).cumcount().to_numpy(np.uint64)
    return _scramble(keys + repeats)


def recognised(
    keys: np.ndarray, remainders: np.ndarray, seen: pd.Series, n_features: int
) -> np.ndarray:
    """The ids of rows, given the remainders of those `seen` before, by id. NaN matches any."""
    ids, tolerance = numbered(keys), TOLERANCE * n_features
    earlier = np.r_[seen.to_numpy(), np.nan][seen.index.get_indexer(ids)]
    clashes = np.abs(earlier - remainders) > tolerance
    if not clashes.any():
        return ids
    rows = np.flatnonzero(pd.Index(keys).isin(keys[clashes]))
    rows = rows[np.argsort(keys[rows], kind="stable")]
    distinct, starts = np.unique(keys[rows], return_index=True)
    for key, group in zip(distinct, np.split(rows, starts[1:]), strict=True):
        numbers = _matched(remainders[group], _remainders_of(key, seen), tolerance)
        ids[group] = _scramble(key + numbers.astype(np.uint64))
    return ids


def _remainders_of(key: np.uint64, seen: pd.Series) -> np.ndarray:
    """Of the rows of this key, in the order of their numbers."""
    size = 8
    while True:
        places = seen.index.get_indexer(_scramble(key + np.arange(size, dtype=np.uint64)))
        if places[-1] < 0:
            return seen.to_numpy()[places[places >= 0]]
        size *= 8


def _matched(new: np.ndarray, old: np.ndarray, tolerance: float) -> np.ndarray:
    """Each new remainder's position among the old, one to one. Others get those that follow."""
    numbers, free = np.full(len(new), -1), np.argsort(old, kind="stable")
    at = 0
    for row in np.argsort(new, kind="stable"):
        while at < len(free) and old[free[at]] < new[row] - tolerance:
            at += 1
        if at < len(free) and old[free[at]] <= new[row] + tolerance:
            numbers[row], at = free[at], at + 1
    unmatched = np.flatnonzero(numbers < 0)
    spare = np.r_[np.flatnonzero(np.isnan(old)), len(old) + np.arange(len(unmatched))]
    numbers[unmatched] = spare[: len(unmatched)]
    return numbers


def _scramble(bits: np.ndarray) -> np.ndarray:
    """SplitMix64's output function."""
    bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> 31
