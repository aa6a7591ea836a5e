"""One ssh connection, to which remote forwards are added through its control socket.

A `-R` on its command line would not do. The only way to shed the forwards of the user's ssh config is
ClearAllForwardings, which sheds those too. And this way each forward fails alone, and says its port.
"""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from muster.fleet.pools.drivers.programs import output_of
from muster.fleet.pools.drivers.protocol import DriverError
from muster.model.errors import MusterError
from muster.model.limits import storable
from muster.model.ssh import ERRORS_ONLY, LOOPBACK, NO_FORWARDINGS, ssh_command
from muster.model.tunnels import Address

ANY_PORT = 0
LOGIN_SECONDS = 30

_LOOK_SECONDS = 0.02
_COMPLAINT_BYTES = 500
_LOST = "The connection to the machine was lost."
_REFUSAL = "remote port forwarding failed"
_OPTIONS = (
    "ControlPersist=no",  # Or ssh would detach, and leave the guard's reach.
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
    NO_FORWARDINGS,
    ERRORS_ONLY,
)
# Runs ssh until it ends or the guard's input does, which also happens when this process is killed.
# Then it removes the socket's folder, and ends what is left of its process group, such as a ProxyCommand.
_GUARD = """
folder=$1; shift
read -r _ || exit
"$@" & ssh=$!
exec 3<&0 2>/dev/null
{ read -r _ <&3; kill -KILL "$ssh"; } & watcher=$!
wait "$ssh"
kill "$watcher"; wait
rm -rf -- "$folder"
kill -KILL 0
"""


class Disconnected(MusterError):
    """The connection could not be made, or has ended. Callers of the API see the message."""


class Connection:
    def __init__(self, socket: Path, ended: asyncio.Task[str]) -> None:
        self._socket = socket
        self._ended = ended

    async def forward(self, port: int, target: Address) -> int | None:
        """Has the machine listen on `port`, or on ANY_PORT. Returns the port, or None if it refused."""
        # Given `localhost`, sshd would settle for ::1 where a stranger has the port on 127.0.0.1.
        request = ("-O", "forward", "-R", f"{LOOPBACK}:{port}:{target}")
        try:
            said = await output_of(["ssh", "-F", os.devnull, *_through(self._socket), *request, "_"], "ssh")
        except DriverError as error:
            if _REFUSAL in str(error):
                return None
            raise Disconnected(_LOST) from error
        return port or int(said)

    async def idle(self, seconds: float | None) -> None:
        """Sleeps, but raises `Disconnected` as soon as the connection ends."""
        if (await asyncio.wait([self._ended], timeout=seconds))[0]:
            raise Disconnected(_LOST)


@asynccontextmanager
async def connect(destination: str, *, disposable: bool) -> AsyncIterator[Connection]:
    """Logs in, or raises `Disconnected`. On leaving, ssh has ended."""
    try:
        program, *arguments = ssh_command(destination, *_OPTIONS, disposable=disposable)
        folder = tempfile.TemporaryDirectory(prefix="muster-")
    except (ValueError, OSError) as error:
        raise Disconnected(f"Cannot start ssh: {error}.") from None
    with folder:
        socket = Path(folder.name, "ssh")
        # These come first, to override the options. With -N no shell starts, so no start-up file interferes.
        async with _guarded(folder.name, program, "-N", "-M", *_through(socket), *arguments) as ended:
            await _until_logged_in(socket, ended)
            yield Connection(socket, ended)


def _through(socket: Path) -> tuple[str, str]:
    return "-S", str(socket).replace("%", "%%")


@asynccontextmanager
async def _guarded(folder: str, *command: str) -> AsyncIterator[asyncio.Task[str]]:
    """Gives a task that ends with the command, and returns the last of its standard error."""
    try:
        guard = await asyncio.create_subprocess_exec(
            *("sh", "-c", _GUARD, "muster-tunnel", folder, *command),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,  # The guard kills its whole process group.
        )
    except OSError as error:
        raise Disconnected(f"Cannot start ssh: {error}.") from None
    assert guard.stdin
    # The guard waits for this line. A cancelled start kills the guard, and would orphan a running command.
    guard.stdin.write(b"\n")
    ended = asyncio.create_task(_stderr_tail(guard))
    try:
        yield ended
    finally:
        guard.stdin.close()
        await ended


async def _stderr_tail(guard: asyncio.subprocess.Process) -> str:
    """Reads standard error to its end, so that a full pipe cannot stall ssh, and returns the last of it."""
    assert guard.stderr
    tail = b""
    while chunk := await guard.stderr.read(65_536):
        tail = (tail + chunk)[-_COMPLAINT_BYTES:]
    await guard.wait()
    return storable(" ".join(tail.decode(errors="replace").split()))


async def _until_logged_in(socket: Path, ended: asyncio.Task[str]) -> None:
    """ssh makes its control socket once it has logged in."""
    try:
        async with asyncio.timeout(LOGIN_SECONDS):
            while not socket.exists():  # noqa: ASYNC240
                if (await asyncio.wait([ended], timeout=_LOOK_SECONDS))[0]:
                    raise Disconnected(f"Cannot log in to the machine: {ended.result() or 'it hung up.'}")
    except TimeoutError:
        raise Disconnected(f"Cannot log in to the machine: no answer within {LOGIN_SECONDS} s.") from None
