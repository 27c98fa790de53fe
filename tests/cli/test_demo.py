import re
import subprocess
import sys
from collections import namedtuple

import pytest
from PIL import Image

import cdot
from cdot.cli import main

Means = namedtuple("Means", "unadapted standardised adapted")


def test_the_demo_adapts_twice_and_leaves_the_model_alone_once(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == 0
    output = capsys.readouterr().out
    means = re.findall(r"all steps\s+([\d.]+)%\s+([\d.]+)%\s+([\d.]+)%", output)
    moons, digits, seasons = (Means(*map(float, row)) for row in means)
    assert moons.unadapted < 70
    assert moons.adapted > 95
    assert digits.adapted > digits.unadapted + 20
    assert seasons.adapted == pytest.approx(seasons.unadapted, abs=0.5)
    assert seasons.standardised < seasons.unadapted - 10
    assert int(re.search(r"changed (\d+) of 3,000", output)[1]) < 15
    with Image.open("cdot-demo.png") as picture:
        assert picture.width > 1000


def test_the_module_runs_as_a_command():
    output = subprocess.check_output([sys.executable, "-m", "cdot", "--version"], text=True)
    assert output.strip() == f"cdot {cdot.__version__}"


def test_no_command_lists_the_commands(capsys):
    assert main([]) == 0
    assert "demo" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--out", "nowhere/demo.png"], "no folder nowhere"), (["--seed", "-1"], "--seed must")],
)
def test_a_mistake_is_one_line(options, cause, capsys):
    assert main(["demo", *options]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def test_a_traceback_can_be_asked_for():
    with pytest.raises(ValueError, match="--seed"):
        main(["--traceback", "demo", "--seed", "-1"])
