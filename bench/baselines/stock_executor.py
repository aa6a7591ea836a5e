"""Muster's own command, with every field left to graphql-core's executor."""

from unittest.mock import patch

from muster.cli import main
from muster.gateway.execution import documents

if __name__ == "__main__":
    # With no room, every operation is too large to compile.
    with patch.object(documents, "MOST_COMPILED_SIZE", 0):
        main()
