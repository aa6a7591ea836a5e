"""What Muster needs of the SQLite that Python was built with."""

import sqlite3
from contextlib import closing

from muster.model.errors import SetupError

# Window functions came in 3.25, but 3.26 is the oldest version that has been tried.
_OLDEST = (3, 26)
_REMEDY = "Use a Python with a newer SQLite, or PostgreSQL."


def require_capable_sqlite() -> None:
    if sqlite3.sqlite_version_info < _OLDEST:
        needed = ".".join(map(str, _OLDEST))
        raise SetupError(
            f"Muster needs SQLite {needed} or later, and has {sqlite3.sqlite_version}. {_REMEDY}"
        )
    with closing(sqlite3.connect(":memory:")) as connection:
        try:
            connection.execute("SELECT value FROM json_each('[]')")
        except sqlite3.OperationalError:
            raise SetupError(
                f"Muster needs SQLite's JSON functions, which are built in from 3.38. "
                f"This {sqlite3.sqlite_version} was built without them. {_REMEDY}"
            ) from None
