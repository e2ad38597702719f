"""What a command need not import, it does not, since imports are most of its time."""

import subprocess
import sys

import pytest

import betahat as bh
from tests.support import table_for

PROGRAM = """
import sys
from betahat.cli.app import app
app(sys.argv[1:], standalone_mode=False)
print(*sys.modules, file=sys.stderr)
"""


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("--help", {"numpy"}),
        ("fit numbers.csv --target y --method lasso --save out.json", {"sklearn", "matplotlib"}),
        ("compare classes.csv --target y --repeats 1 --folds 3 --report out.html", {"sklearn"}),
        ("predict OLS.json numbers.csv --interval prediction", {"sklearn", "numba", "matplotlib"}),
        ("predict absorbed.json numbers.csv", {"sklearn", "numba"}),
        ("predict Lasso.json numbers.csv", {"sklearn", "numba"}),
        ("predict Logistic.json classes.csv --probabilities", {"sklearn", "numba"}),
        ("predict LDA.json classes.csv", {"sklearn", "numba"}),
    ],
)
def test_a_command_imports_only_what_it_needs(command, unwanted, tmp_path):
    table_for(bh.OLS, 40).to_csv(tmp_path / "numbers.csv", index=False)
    table_for(bh.LDA, 40).to_csv(tmp_path / "classes.csv", index=False)
    if "absorbed" in command:
        bh.OLS("y ~ . | colour").fit(table_for(bh.OLS, 40)).save(tmp_path / "absorbed.json")
    elif command.startswith("predict"):
        cls = getattr(bh, name := command.split()[1].removesuffix(".json"))
        cls("y ~ .").fit(table_for(cls, 40)).save(tmp_path / f"{name}.json")
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, *command.split()], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert not unwanted & set(done.stderr.splitlines()[-1].split())
