"""Decision trees as plain arrays, so that a saved model holds no code."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..transport.intrinsics import compiled


@dataclass(frozen=True)
class Trees:
    """A sum of trees, with all their nodes in one table.

    A row goes to a node's first child if its feature is at most the threshold, and else to the
    second. A negative child or root ``~k`` stands for row k of `leaves`.
    """

    roots: NDArray
    features: NDArray
    thresholds: NDArray
    children: NDArray
    leaves: NDArray

    @classmethod
    def of_forest(cls, forest: Sequence[Any]) -> Self:
        """The sum is the mean probability of some ``tree_``s. Pure leaves share their rows."""
        n_classes = forest[0].max_n_classes
        trees, leaves, n_leaves = [], [np.eye(n_classes)], n_classes
        for tree in forest:
            proba, left = tree.value[:, 0], tree.children_left
            rows, is_mixed = proba.argmax(axis=1), (left < 0) & (proba.max(axis=1) < 1)
            rows[is_mixed] = n_leaves + np.arange(is_mixed.sum())
            leaves.append(proba[is_mixed])
            n_leaves += len(leaves[-1])
            trees.append((tree.feature, tree.threshold, left, tree.children_right, rows))
        return cls._joined(trees, np.concatenate(leaves) / len(trees))

    @classmethod
    def of_boosting(cls, boosting: Any) -> Self:
        """The sum is a HistGradientBoostingClassifier's logits, less their intercepts."""
        one_hot, trees, leaves, n_leaves = np.eye(len(boosting.classes_)), [], [], 0
        for iteration in boosting._predictors:
            for predictor, label in zip(iteration, one_hot[-len(iteration) :], strict=True):
                nodes, is_leaf = predictor.nodes, predictor.nodes["is_leaf"] > 0
                left, right = np.where(is_leaf, -1, np.array([nodes["left"], nodes["right"]], int))
                rows = n_leaves + is_leaf.cumsum() - 1
                leaves.append(np.outer(nodes["value"][is_leaf], label))
                n_leaves += len(leaves[-1])
                trees.append((nodes["feature_idx"], nodes["num_threshold"], left, right, rows))
        return cls._joined(trees, np.concatenate(leaves))

    @classmethod
    def _joined(cls, trees: Sequence[tuple[NDArray, ...]], leaves: NDArray) -> Self:
        """A tree is each node's feature, threshold, children (-1 at a leaf) and row of `leaves`."""
        sizes = [len(tree[0]) for tree in trees]
        firsts = np.cumsum([0, *sizes[:-1]])
        features, thresholds, left, right, rows = map(np.concatenate, zip(*trees, strict=True))
        splits = left >= 0
        places = np.where(splits, splits.cumsum() - 1, ~rows).astype(np.int32)
        children = (np.c_[left, right] + np.repeat(firsts, sizes)[:, None])[splits]
        features = features[splits].astype(np.int32)
        return cls(places[firsts], features, thresholds[splits], places[children], leaves)

    def __call__(self, rows: NDArray) -> NDArray:
        rows = np.ascontiguousarray(rows, dtype=np.float32)
        return _sum(rows, self.roots, self.features, self.thresholds, self.children, self.leaves)

    def check(self, n_features: int) -> None:
        """The compiled walk checks no bounds, so a tree from a file is checked once here."""
        n_splits, links = len(self.features), np.r_[self.roots, self.children.ravel()]
        if not (
            self.children.shape == (len(self.thresholds), 2) == (n_splits, 2)
            and ((self.features >= 0) & (self.features < n_features)).all()
            and ((links >= -len(self.leaves)) & (links < n_splits)).all()
            and ((self.children < 0) | (self.children > np.arange(n_splits)[:, None])).all()
        ):
            raise ValueError("a decision tree has an index out of range")


@partial(compiled, options={})
def _sum(
    rows: NDArray,
    roots: NDArray,
    features: NDArray,
    thresholds: NDArray,
    children: NDArray,
    leaves: NDArray,
) -> NDArray:
    """A few rows descend together, so that the processor overlaps their waits for memory."""
    total, nodes = np.zeros((len(rows), leaves.shape[1])), np.empty(16, np.int32)
    for block in range(0, len(rows), 1024):
        for root in roots:
            for first in range(block, min(block + 1024, len(rows)), 16):
                count = min(16, len(rows) - first)
                nodes[:] = root
                descending = root >= 0
                while descending:
                    descending = False
                    for lane in range(count):
                        node = max(nodes[lane], 0)
                        side = rows[first + lane, features[node]] > thresholds[node]
                        child = children[node, np.intp(side)]
                        nodes[lane] = child if nodes[lane] >= 0 else nodes[lane]
                        descending |= nodes[lane] >= 0
                for lane in range(count):
                    leaf = ~nodes[lane]
                    for label in range(leaves.shape[1]):
                        total[first + lane, label] += leaves[leaf, label]
    return total
