import pytest


@pytest.fixture
def save(tmp_path):
    """Writes text or bytes exactly as given, and returns the path."""

    def write(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
