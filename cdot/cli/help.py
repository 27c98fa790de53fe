"""The help texts of the options of `cdot adapt` and `cdot backtest`."""

from collections.abc import Callable
from typing import Any

HELP = {
    "--out": "write the labelled table here; - is standard output",
    "--state": "resume from this saved model if it exists, and save the updated model to it",
    "--report": "write a self-contained HTML page",
    "--suggest": "list this many rows that are worth labelling (default: 10)",
    "--new-class": "accept this label as a new class, although it is rare or resembles another",
    "--time": "the column of dates or numbers that orders the rows, or several columns",
    "--label": "the column of classes, with empty cells where the class is not known",
    "--features": "the columns to learn from (default: all the others)",
    "--ignore": "the columns to leave out",
    "--drifting": "the only columns that may drift (default: decided from the data)",
    "--every": "the length of a period, such as 6h, 1D, 1W or 1M; a number for numeric times",
    "--batch-size": "start a new period after every N rows",
    "--by": "the column that names each device, which gets its own model",
    "--jobs": "how many devices to run at once (default: one for each core)",
    "--scheduler": "run the devices on this Dask cluster",
    "--time-format": "how dates are written, such as %%d/%%m/%%Y",
    "--decimal": "the decimal mark",
    "--missing": "the codes that stand for a missing reading, such as -9999, or the word none",
    "--spelling": "loose ignores case in labels and reads NA as no label; exact does neither",
    "--encoding": "the encoding of a text file (default: utf-8)",
    "--sheet": "the sheet to read from a workbook",
    "--classifier": "import your own scikit-learn classifier",
    "--source-periods": "how many of the first periods to train on (default: 1)",
    "--n-labels": "how many labels 'cdot with labels' gets in each period (default: 10)",
    "--metric": "the metric behind the advice (default: balanced if one class has over 80%%)",
    "--min-gain": "the least gain that is worth a costlier method (default: 0.01, one point)",
}


def with_help(group: Any) -> Callable[..., object]:
    """The group's `add_argument`, which takes an option's help from HELP unless it is given."""
    return lambda flag, **options: group.add_argument(flag, **{"help": HELP[flag]} | options)
