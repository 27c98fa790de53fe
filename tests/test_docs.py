"""The manual's code runs, and its links lead somewhere. docs/contributing.md has the convention."""

import re
import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import cdot
from cdot import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(
    r"^(?:<!-- (?:needs: (?P<needs>[^\n]*)|(?P<not_run>not run: [^\n]*)) -->\n+)?"
    r"```(?P<language>\w*)\n(?P<code>.*?)^```$",
    re.MULTILINE | re.DOTALL,
)
SHELLS = ("bash", "sh")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def commands(code):
    lines = code.replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def run_shell(code):
    """`cdot` runs in this process, which saves its start-up. Status `uncertain` is no failure."""
    for words in commands(code):
        if words[0] == "cdot":
            assert cli.main(words[1:]) in (0, cli.adapt.UNCERTAIN), words
        elif words[0] == "python" and (ROOT / words[1]).is_file():
            subprocess.run([sys.executable, ROOT / words[1], *words[2:]], check=True)
        else:
            subprocess.run(
                [sys.executable if words[0] == "python" else words[0], *words[1:]], check=True
            )


@each_page
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in BLOCK.finditer(page.read_text(encoding="utf-8")):
        for need in re.findall(r"\w+", block["needs"] or ""):
            if not find_spec(need):
                pytest.skip(f"The rest of {page.name} needs {need}")
        if block["language"] == "python":
            lines_above = block.string.count("\n", 0, block.start("code"))
            code = compile("\n" * lines_above + block["code"], page, "exec")
            if not block["not_run"]:
                exec(code, namespace)
                plt.close("all")
        elif block["language"] in SHELLS and not block["not_run"]:
            run_shell(block["code"])


@each_page
def test_every_command_exists(page):
    text = page.read_text(encoding="utf-8")
    blocks = [block["code"] for block in BLOCK.finditer(text) if block["language"] in SHELLS]
    indented = re.findall(
        r"^    ((?:cdot|python|make) (?:.*\\\n)*.*)", BLOCK.sub("", text), re.MULTILINE
    )
    for program, *words in commands("\n".join(blocks + indented)):
        if program == "cdot" and not {"--help", "..."} & {*words}:
            cli._build_parser().parse_args(words)
        elif program == "make":
            assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()
        elif program == "python" and "/" in words[0]:
            assert (ROOT / words[0]).is_file()


@each_page
def test_every_link_leads_somewhere(page):
    text = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", text):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_manual_has_every_public_name_and_option():
    api = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    for name in [*cdot.__all__, *cdot.plot.__all__, *vars(cdot.CDOT)]:
        assert name.startswith("_") or name.startswith("set_") or re.search(rf"\b{name}\b", api), (
            name
        )
    guide = "".join(
        (ROOT / f"docs/{page}.md").read_text("utf-8") for page in ("your-data", "files", "fleet")
    )
    for flag in re.findall(r'"(--[\w-]+)"', Path(cli.adapt.__file__).read_text()):
        assert flag in guide


def test_the_manual_lists_every_benchmark_script():
    page = (ROOT / "docs/benchmarks.md").read_text(encoding="utf-8")
    assert [
        path.name for path in ROOT.glob("benchmarks/*.py") if f"`{path.name}`" not in page
    ] == []
