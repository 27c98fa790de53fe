import re
import subprocess
import sys

import pytest
from PIL import Image

import cdot
from cdot.cli import main


def test_the_demo_shows_adaptation_winning(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == 0
    means = re.findall(r"all steps\s+([\d.]+)%\s+([\d.]+)%", capsys.readouterr().out)
    (moons_unadapted, moons_adapted), (digits_unadapted, digits_adapted) = means
    assert float(moons_unadapted) < 70
    assert float(moons_adapted) > 95
    assert float(digits_adapted) > float(digits_unadapted) + 20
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
