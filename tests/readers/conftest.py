import pytest


@pytest.fixture
def write(tmp_path):
    """Writes text, exactly as given, or bytes to a file of this name."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
