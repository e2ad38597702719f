import io

import pytest

import betahat as bh
from betahat.report import progress
from tests.support import regression


@pytest.mark.parametrize("is_terminal", [True, False])
def test_long_work_shows_a_bar_on_a_terminal_only(monkeypatch, is_terminal):
    class Stream(io.StringIO):
        def isatty(self):
            return is_terminal

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", stream := Stream())
    monkeypatch.setattr(progress, "PATIENCE", 0.0)
    bh.compare(*regression(), methods=["ridge"])
    assert ("Nested cross-validation" in stream.getvalue()) == is_terminal
