"""A command that is told to end leaves the old output, and no file of its own."""

import os
import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")

# The program, with a command that is signalled while it writes.
PROGRAM = """
import os, signal, sys
from betahat.cli import app
from betahat.core.output import written_atomically

def command(prog_name):
    with written_atomically(sys.argv[1]) as stream:
        stream.write("new")
        os.kill(os.getpid(), signal.Signals[sys.argv[2]])

signal.signal(signal.SIGHUP, signal.Handlers[sys.argv[3]])
app.app = command
app.run()
"""


@pytest.mark.parametrize(
    ("name", "on_hangup", "left"),
    [("SIGTERM", "SIG_DFL", "old"), ("SIGHUP", "SIG_DFL", "old"), ("SIGHUP", "SIG_IGN", "new")],
)
def test_a_signal_while_writing(name, on_hangup, left, tmp_path):
    (output := tmp_path / "out.csv").write_text("old")
    status = subprocess.run([sys.executable, "-c", PROGRAM, output, name, on_hangup]).returncode
    assert status == (-signal.Signals[name] if left == "old" else 0)
    assert [path.read_text() for path in tmp_path.iterdir()] == [left]
