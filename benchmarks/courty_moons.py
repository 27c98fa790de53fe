"""The one-shot OT baselines beside the two-moons errors of Courty et al. (TPAMI 2017).

The setting is theirs: 150 points a moon, one turn, an RBF SVM and 1,000 test points.
"""

from functools import partial

from sklearn.svm import SVC

from cdot.benchmark import OneShotOT, SourceOnly, run_benchmark
from cdot.datasets import Dataset, moons

ANGLES = [40, 50, 70]
PUBLISHED = {"ot-exact": [0.109, 0.206, 0.394], "ot-group-lasso": [0.013, 0.196, 0.378]}
METHODS = {
    "source-only": SourceOnly(SVC()),
    **{
        f"ot-{plan}": OneShotOT(plan, classifier=SVC())
        for plan in ["exact", "entropic", "group-lasso"]
    },
}


def main():
    one_turn = partial(moons, n_steps=1, n_source=300, batch_size=300)
    datasets = {f"{angle} degrees": Dataset(partial(one_turn, degrees=angle)) for angle in ANGLES}
    summary = run_benchmark(datasets, METHODS, seeds=10).summary()
    print(f"| Error | {' | '.join(f'{angle}°' for angle in ANGLES)} |")
    print("|---" + "|--:" * len(ANGLES) + "|")
    for method, rows in summary.groupby("method", sort=False):
        errors = (f"{1 - row.online:.3f} ± {row.online_ci:.3f}" for row in rows.itertuples())
        print(f"| `{method}` | {' | '.join(errors)} |")
        if method in PUBLISHED:
            print(f"| published | {' | '.join(map(str, PUBLISHED[method]))} |")


if __name__ == "__main__":
    main()
