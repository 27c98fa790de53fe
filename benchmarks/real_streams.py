"""The tables of docs/accuracy.md on real streams.

    python benchmarks/real_streams.py {suite,ablation,sensitivity}

The streams are the .npz files in the folder `real` of CDOT_DATA. Files whose names agree up to
their first dot are subjects of one source, and are averaged.
"""

import argparse
import os
import warnings
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier

import cdot
from cdot.benchmark.registry import BUILT_IN
from cdot.tracking import Settings
from cdot.tracking.settings import PIECES

BASELINES = ["source-only-forest", "source-only-boosting", "standardise", "coral"]
USED_IN_FIT = ("max_dimensions", "tail", "complexity_penalty", "warp", "components")
UNADAPTED, N_LABELS = "source-only-vote", 10


def batches(path, protocol):
    """(X, y) pairs, the source first. Under "shares", a class keeps a twentieth to all its rows."""
    stream, rng = cdot.datasets.load(path), np.random.default_rng(100)
    pairs = [(d.X.reshape(len(d.y), -1).astype(float), d.y) for d in (stream, *stream.domains)]
    for position, (X, y) in enumerate(pairs[1:] if protocol == "shares" else (), start=1):
        codes = np.unique(y, return_inverse=True)[1]
        rates = 20 ** rng.random(codes.max() + 1)
        kept = rng.random(len(y)) * rates.max() < rates[codes]
        pairs[position] = X[kept], y[kept]
    return pairs


def accuracy(fitted, later, n_labels=0, takes_labels=True):
    """Per cent correct over the batches, without the rows whose labels came with them."""
    scores = []
    for X, y in later:
        n = min(n_labels, len(y) // 2)
        given = [[*y[:n], *[None] * (len(y) - n)]] if n and takes_labels else []
        scores.append(np.mean(fitted.adapt(X, *given).predict(X[n:]) == y[n:]))
    return 100 * np.mean(scores)


def by_source(function, *arguments):
    paths = sorted(Path(os.environ["CDOT_DATA"], "real").glob("*.npz"))
    rows = Parallel(-1)(delayed(quietly)(function, path, *arguments) for path in paths)
    return pd.DataFrame(rows, [path.name.split(".")[0] for path in paths]).groupby(level=0).mean()


def quietly(function, *arguments):
    with warnings.catch_warnings(action="ignore"):
        return function(*arguments)


def show(table, corner):
    print("|", " | ".join([corner, *table.columns]), "|\n|---|" + "--:|" * table.shape[1])
    for name, row in table.iterrows():
        print("|", " | ".join([name, *(f"{round(cell, 1) + 0:.1f}" for cell in row)]), "|")


def gains(path):
    source, *later = batches(path, "recorded")
    skewed = batches(path, "shares")[1:]

    def fitted(name):
        return clone(BUILT_IN[name].estimator).fit(*source)

    plain, ours = fitted(UNADAPTED), fitted("cdot")
    row = {name: accuracy(fitted(name), later) for name in BASELINES}
    row["cdot"] = accuracy(ours.forecast(), later)
    unadapted = accuracy(plain, later)
    row = {"unadapted": unadapted} | {name: score - unadapted for name, score in row.items()}
    for name, model in (("standardise", fitted("standardise")), ("cdot", ours.forecast())):
        row[f"{name}, new shares"] = accuracy(model, skewed) - accuracy(plain, skewed)
    unadapted = accuracy(plain, later, N_LABELS, takes_labels=False)
    for name, model in (("retraining", fitted("retraining")), ("cdot", ours.forecast())):
        row[f"{name}, 10 labels"] = accuracy(model, later, N_LABELS) - unadapted
    wrapped = cdot.CDOT(classifier=RandomForestClassifier(random_state=0)).fit(*source)
    alone = 100 * np.mean([wrapped.score(X, y) for X, y in later])
    return row | {"cdot, over one's own forest": accuracy(wrapped, later) - alone}


def suite():
    table = by_source(gains)
    show(pd.concat([table, table.agg(["mean", "min"]).rename({"min": "worst"})]), "Source")


def variant_gains(path, variants, protocols):
    """On the first eight batches, since there are many variants."""
    source, plain, row = batches(path, "recorded")[0], clone(BUILT_IN[UNADAPTED].estimator), {}
    later = {protocol: batches(path, protocol)[1:9] for protocol in protocols}
    unadapted = {protocol: accuracy(plain.fit(*source), later[protocol]) for protocol in protocols}
    usual = cdot.CDOT().fit(*source)
    for name, settings in variants.items():
        if any(word in name for word in USED_IN_FIT):
            model = cdot.CDOT(settings=settings).fit(*source)
        else:  # A fit takes longer than a stream, and would come out the same.
            model = usual.forecast()
            model._course = replace(model._course, track=replace(model._track, settings=settings))
        for protocol in protocols:
            row[name, protocol] = accuracy(model.forecast(), later[protocol]) - unadapted[protocol]
    return row


def ablation():
    # Retraining has no part where no labels come.
    variants = {f"without {p}": Settings(without=(p,)) for p in PIECES if p != "retrained"}
    table = by_source(variant_gains, {"all": Settings()} | variants, ("recorded", "shares"))
    summary = {
        name: {
            f"{p}: {f}": table[name, p].agg(f)
            for p in ("recorded", "shares")
            for f in ("mean", "min")
        }
        for name in ("all", *variants)
    }
    show(pd.DataFrame(summary).T, "Pieces")


def sensitivity():
    """Halve and double each setting. Then choose on half of the sources, and report on the rest."""
    usual = Settings()
    names = [field.name for field in fields(usual)[:-1] if not field.name.startswith("label")]
    variants = {"usual": usual}
    for name in names:
        value = getattr(usual, name)
        variants[f"{name} halved"] = replace(usual, **{name: type(value)(value / 2)})
        variants[f"{name} doubled"] = replace(usual, **{name: 2 * value})
    table = by_source(variant_gains, variants, ("recorded",)).set_axis(list(variants), axis=1)
    changes = table.mean() - table["usual"].mean()
    show(pd.DataFrame({"change in the mean": changes, "worst": table.min()}), "Setting")
    for seen, unseen in ((table[::2], table[1::2]), (table[1::2], table[::2])):
        best = seen.mean().idxmax()
        print(f"{best}: {unseen[best].mean():.1f} elsewhere, usual {unseen['usual'].mean():.1f}")


if __name__ == "__main__":
    tables = {table.__name__: table for table in (suite, ablation, sensitivity)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    tables[parser.parse_args().table]()
