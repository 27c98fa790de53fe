import subprocess
import sys

import pytest

HEAVY = {"torch", "ot", "matplotlib"}
HELP = "import cdot.cli; cdot.cli.main([])"
TRACK = (
    "import cdot, cdot.datasets; s = cdot.datasets.moons(n_steps=2, n_source=60);"
    "cdot.fit_sequence(s.X, s.y, s.targets)"
)


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import cdot", HEAVY),
        (TRACK, HEAVY),
        (HELP, HEAVY | {"numpy", "pandas", "sklearn", "rich"}),
    ],
    ids=["import", "fit_sequence", "help"],
)
def test_heavy_libraries_stay_unloaded(code, unwanted):
    script = f"{code}\nimport sys; print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    loaded = set(output.splitlines()[-1].split())
    assert "cdot" in loaded
    assert not unwanted & loaded
