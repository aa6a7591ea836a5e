"""Prints a line of JSON for each change in a worker's readiness, and misses none across restarts.

    pip install 'gql[websockets]'
    export MUSTER_URL=http://127.0.0.1:8080/graphql
    export MUSTER_TOKEN=...
    python examples/monitor.py monitor.cursor

The file keeps its place in the log. Without that file, it starts from the present. If it is killed in the
middle of a batch, it prints that batch again. It exits on a refused token, or an expired or invalid cursor.
"""

import asyncio
import json
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from gql import Client, GraphQLRequest
from gql.transport.exceptions import TransportError, TransportQueryError
from gql.transport.websockets import WebsocketsTransport
from websockets import ConnectionClosed

READINESS = """
subscription Readiness($after: Cursor) {
  readinessChanges(after: $after) {
    cursor
    changes { workerId eligibility { canBid reason detail } }
  }
}
"""
TOKEN_REFUSED = 4403


def load(cursor_file: Path) -> str | None:
    return cursor_file.read_text() if cursor_file.exists() else None


def save(cursor_file: Path, cursor: str) -> None:
    # A rename, so that a crash cannot leave half a cursor.
    draft = Path(f"{cursor_file}.new")
    draft.write_text(cursor)
    draft.replace(cursor_file)


def is_loopback(url: str) -> bool:
    """A proxy cannot reach such a gateway, and must not be shown its token."""
    return bool(re.fullmatch(r"localhost|::1|127[.\d]+", urlsplit(url).hostname or ""))


async def follow(url: str, token: str, cursor_file: Path) -> None:
    transport = WebsocketsTransport(
        url.replace("http", "ws", 1),
        init_payload={"authorization": f"Bearer {token}"},
        connect_args={"proxy": None} if is_loopback(url) else None,
    )
    request = GraphQLRequest(READINESS, variable_values={"after": load(cursor_file)})
    async with Client(transport=transport) as session:
        async for answer in session.subscribe(request):
            batch = answer["readinessChanges"]
            for change in batch["changes"]:
                print(json.dumps(change), flush=True)
            # Saved last, so that a crash repeats a batch and never skips one.
            save(cursor_file, batch["cursor"])


def exit_if_final(error: Exception) -> None:
    """Trying again cannot cure a refused token, or an error such as CURSOR_EXPIRED."""
    if isinstance(error, TransportQueryError) and error.errors:
        code = error.errors[0]["extensions"]["code"]
        if code not in ("UNAVAILABLE", "OVERLOADED"):
            sys.exit(f"{code}: {error.errors[0]['message']}")
    closed = error.__cause__
    if isinstance(closed, ConnectionClosed) and closed.rcvd and closed.rcvd.code == TOKEN_REFUSED:
        sys.exit("The gateway refused MUSTER_TOKEN.")


async def monitor(url: str, token: str, cursor_file: Path) -> None:
    while True:
        try:
            await follow(url, token, cursor_file)
        except (TransportError, TimeoutError) as error:
            exit_if_final(error)
            print(f"Trying again: {error.__cause__ or error!r}", file=sys.stderr)
        await asyncio.sleep(1)


if __name__ == "__main__":
    url, token = os.environ.get("MUSTER_URL"), os.environ.get("MUSTER_TOKEN")
    if not url or not token or len(sys.argv) != 2:
        sys.exit("Set MUSTER_URL and MUSTER_TOKEN, then run: monitor.py CURSOR_FILE")
    with suppress(KeyboardInterrupt):
        asyncio.run(monitor(url, token, Path(sys.argv[1])))
