import pytest


@pytest.fixture
def sqlite_file(tmp_path):
    """A new database, for tests of what does not depend on the backend."""
    return str(tmp_path / "muster.db")
