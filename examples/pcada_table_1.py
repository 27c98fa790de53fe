"""The PCAda paper's Table 1 and its ablation, with pictures of accuracy by domain and of R.

    python examples/pcada_table_1.py [--seeds 3] [--threads 2] [--preset full]
    python examples/pcada_table_1.py --dataset portraits --backbone resnet18

Data is read from CDOT_DATA, and MNIST downloads if it is absent. An interrupted run resumes.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import pandas as pd
from sklearn.base import clone

from cdot.benchmark import Results, get_method, plot_accuracy, plot_matrices, run_benchmark

# Each row's registered method, and what the row changes in it.
TABLE = {
    "Source only": ("deep-source-only", {}),
    "Self-training": ("deep-self-training", {}),
    "CDOT on features": ("cdot-on-features", {}),
    "DANN": ("dann", {}),
    "JAN": ("jan", {}),
    "GDAMF": ("gdamf", {}),
    "EAML": ("eaml", {}),
    "PCAda": ("pcada", {}),
    "DriftAdapter": ("drift-adapter", {}),
}
ABLATION = {
    "PCAda, no attention": ("pcada", {"attention": False}),
    "PCAda, no prototypes": ("pcada", {"prototypes": False}),
    "PCAda, neither": ("pcada", {"attention": False, "prototypes": False}),
}


def configured(name, changes, backbone, preset):
    method = get_method(name)
    estimator = clone(method.estimator).set_params(**changes)
    network = getattr(estimator, "transformer", estimator)
    network.set_params(backbone=backbone)
    if hasattr(network, "preset"):
        network.set_params(preset=preset)
    return replace(method, estimator=estimator)


def by_domain(records):
    """Per cent correct just after adapting, as the mean over seeds."""
    rows = pd.DataFrame(
        [record["after_by_domain"] for record in records],
        index=[record["method"] + " †" * bool(record["labels_bought"]) for record in records],
        columns=records[0]["domains"],
    )
    table = 100 * rows.groupby(level=0, sort=False).mean()
    return table.assign(Average=table.mean(axis=1)).round(1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--dataset", default="rotated-mnist")
    parser.add_argument("--backbone", default="auto")
    parser.add_argument("--preset", default="short", choices=["short", "full"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--out", type=Path, default="results/pcada-table-1")
    options = vars(parser.parse_args())
    dataset, backbone, preset = (options.pop(name) for name in ("dataset", "backbone", "preset"))
    methods = {row: configured(*made, backbone, preset) for row, made in (TABLE | ABLATION).items()}

    def report(record):
        print(f"{record['method']}, seed {record['seed']}: {record.get('error') or 'done'}")

    results = run_benchmark([dataset], methods, on_record=report, **options)
    finished = [record for record in results.records if record["status"] == "ok"]
    print(by_domain(finished).to_string(), results, sep="\n\n")
    shown = Results([record for record in finished if record["method"] in TABLE])
    plot_accuracy(shown).savefig(options["out"] / "accuracy.png", dpi=110)
    plot_matrices(shown, dataset).savefig(options["out"] / "matrices.png", dpi=80)


if __name__ == "__main__":
    main()
