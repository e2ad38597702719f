"""The manual's examples run, its links lead somewhere, and its API reference is current."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from typer.testing import CliRunner

import betahat as bh
from betahat.cli.app import app

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)

every_page = pytest.mark.parametrize(
    "page",
    [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))],
    ids=lambda page: page.name,
)


def run_python(page):
    """The blocks of a page share their variables. Padding gives tracebacks the page's own line numbers."""
    text, variables = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in FENCED.finditer(text):
        if block[1] == "python":
            exec(compile("\n" * text.count("\n", 0, block.start(2)) + block[2], page, "exec"), variables)


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@every_page
def test_examples_run(page):
    run_python(page)


def test_commands_run():
    run_python(page := DOCS / "command-line.md")
    commands = re.findall(r"^betahat (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    assert commands
    for command in commands:
        result = CliRunner().invoke(app, shlex.split(command))
        assert result.exit_code == 0, f"{command}: {result.output}"


def test_a_method_can_be_added_as_the_manual_says(tmp_path):
    text = (DOCS / "architecture.md").read_text(encoding="utf-8")
    package = shutil.copytree(Path(bh.__file__).parent, tmp_path / "betahat")
    for name, code in re.findall(r"`([\w/]+\.pyi?)`:\n\n```\w+\n(.*?)```", text, re.DOTALL):
        old = (package / name).read_text() if (package / name).exists() else ""
        opening = "REGISTRY = [\n"
        (package / name).write_text(old.replace(opening, opening + code) if opening in old else old + code)

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    for command in re.findall(r"^betahat (.*)", text, re.MULTILINE):
        assert re.search("Early stopping|early_stopping", python("-m", "betahat", *shlex.split(command)))
    (rows := bh.load_example("diabetes")).to_csv("rows.csv", index=False)
    predicted = python("-m", "betahat", "predict", "descent.json", "rows.csv").split()[1:]
    np.testing.assert_allclose(np.array(predicted, float), bh.OLS("progression ~ .").fit(rows).predict(rows))
    check = (
        "import betahat as bh; m = bh.load('descent.json'); print(type(m) is bh.EarlyStopping, m.n_steps_)"
    )
    assert python("-c", check) == "True 100000\n"


@every_page
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", re.sub(r"`.*?`", "", prose(page))):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_api_reference_is_current():
    built = runpy.run_path(str(DOCS / "build_api.py"))["build"]()
    assert (DOCS / "api.md").read_text(encoding="utf-8") == built, "Run python docs/build_api.py."
