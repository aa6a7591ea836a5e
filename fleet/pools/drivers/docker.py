"""A container for each machine, through the `docker` program or one that takes the same commands.

It uses only `run`, `ps`, `container inspect` and `rm`, as Docker's reference describes them.

Podman, if killed early in `run`, can leave an unlabelled storage record that holds the container's name.
Nothing runs in it, but that machine fails. `podman ps --all --external` shows such records.
"""

import asyncio
import hashlib
import json
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from muster.fleet.pools.drivers.programs import output_of
from muster.fleet.pools.drivers.protocol import DriverContext, DriverError, MachineRef, refuse_unknown
from muster.model.records import record
from muster.model.ssh import LOOPBACK, USER, Destination

_SSH_PORT = "22/tcp"
_GREETING_SECONDS = 5
_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 1
_REMOVAL_PAUSE_SECONDS = 0.25
# Seconds to wait, in turn, for another call that is making the same container.
_RIVAL_PAUSES = (0.1, 0.3, 1, 2)
_IMAGE = re.compile(r"[A-Za-z0-9\[][\w.:/@\[\]-]*", re.ASCII)
# `ssh_user` and `sshUser` are accepted for Lorenz's settings files.
_USER_KEYS = ("user", "ssh_user", "sshUser")


@record
class _State:
    status: str
    exit_code: int
    port: int | None

    @property
    def is_running(self) -> bool:
        return self.status == "running"

    @property
    def has_exited(self) -> bool:
        # Podman says "stopped" between a container's exit and its clean-up.
        return self.status in ("exited", "stopped")

    def ssh_port(self) -> int:
        if self.has_exited:
            raise DriverError(
                f"the container exited with status {self.exit_code}. "
                "Its image must keep an SSH server running on port 22"
            )
        if not self.is_running:
            raise DriverError(f"the container is {self.status}, not running")
        if self.port is None:
            raise DriverError("the engine has not published the container's port 22")
        return self.port


class DockerDriver:
    """A container is ours if it has both our labels and our name.

    Labels alone would not do: `docker commit` passes them on to an image, and so to strangers.
    """

    def __init__(self, context: DriverContext) -> None:
        self._options = read_options(context.options)
        # Escaped, as an engine may split a filter at commas and quotes.
        deployment, pool = quote(context.deployment, safe=""), quote(context.pool, safe="")
        self._labels = (f"muster.deployment={deployment}", f"muster.pool={pool}")
        digest = hashlib.sha256(f"{deployment}/{pool}".encode()).hexdigest()[:12]
        readable = re.sub(r"[^A-Za-z0-9_.-]", "_", context.pool)[:32]
        self._name_prefix = f"muster-{readable}-{digest}-"

    async def provision(self, machine: MachineRef) -> str:
        container = await self._find_or_create(machine)
        try:
            state = await self._once_started(container)
        except DriverError:
            if await self._exists(machine, container):
                raise
            state = None  # Another call removed it meanwhile.
        if state is None or not state.is_running:
            # Replaced, as a `run` that was killed halfway can leave a container that `start` cannot mend.
            await self._remove(machine, container)
            container = await self._find_or_create(machine)
            state = await self._once_started(container)
        port = state.ssh_port()
        pause = _FIRST_PAUSE_SECONDS
        while not await _greets(port):
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            port = (await self._inspect(container)).ssh_port()
        return self._destination(port)

    async def probe(self, machine: MachineRef) -> None:
        container = await self._find(machine)
        if container is None:
            raise DriverError("the container no longer exists")
        port = (await self._inspect(container)).ssh_port()
        if machine.host not in (None, self._destination(port)):
            raise DriverError(f"the container was restarted, and is no longer at {machine.host}")
        if not await _greets(port):
            raise DriverError("the container runs, but no SSH server answers on its port 22")

    async def destroy(self, machine: MachineRef) -> None:
        container = await self._find(machine)
        if container is not None:
            await self._remove(machine, container)

    async def list(self, recorded: Sequence[MachineRef]) -> Collection[str]:
        return (await self._containers()).keys()

    async def _containers(self) -> dict[str, str]:
        """Container ids by machine id, whether they run or not."""
        filters = [f"--filter=label={label}" for label in self._labels]
        listing = await self._engine("ps", "--all", *filters, "--format={{.ID}} {{.Names}}")
        rows = (line.partition(" ") for line in listing.splitlines())
        return {
            name.removeprefix(self._name_prefix): container
            for container, _, name in rows
            if name.startswith(self._name_prefix)
        }

    async def _find(self, machine: MachineRef) -> str | None:
        return (await self._containers()).get(machine.id)

    async def _exists(self, machine: MachineRef, container: str) -> bool:
        listed = await self._find(machine)
        return listed is not None and container.startswith(listed)  # `ps` shortens the id that `run` gave.

    async def _find_or_create(self, machine: MachineRef) -> str:
        # The name is the lock: of two calls for one machine, the engine lets one create it.
        # The engine reserves the name some time before it lists the container, so the loser may have to wait.
        pauses = iter(_RIVAL_PAUSES)
        while (container := await self._find(machine)) is None:
            try:
                return await self._run(machine)
            except DriverError as error:
                pause = next(pauses, None)
                if "already in use" not in str(error) or pause is None:
                    raise
                await asyncio.sleep(pause)
        return container

    async def _run(self, machine: MachineRef) -> str:
        container = await self._engine(
            "run",
            "--detach",
            f"--name={self._name_prefix}{machine.id}",
            *(f"--label={label}" for label in (*self._labels, f"muster.machine={machine.id}")),
            f"--publish={LOOPBACK}::{_SSH_PORT}",
            "--stop-timeout=0",  # Podman's `rm --force` would wait ten seconds, where Docker's kills.
            "--",
            self._options.image,
        )
        return container.strip()

    async def _once_started(self, container: str) -> _State:
        """The container's state, after giving a concurrent call time to start it."""
        for pause in _RIVAL_PAUSES:
            state = await self._inspect(container)
            if state.status == "running" or state.has_exited:
                return state
            await asyncio.sleep(pause)
        return await self._inspect(container)

    async def _remove(self, machine: MachineRef, container: str) -> None:
        """Returns once the container is gone, whichever call removed it."""
        while True:
            try:
                await self._engine("rm", "--force", "--volumes", container)
                return
            except DriverError as error:
                if not await self._exists(machine, container):
                    return
                if "already in progress" not in str(error):
                    raise
            # Docker refuses a second removal. The first may yet fail, so this one is tried again.
            await asyncio.sleep(_REMOVAL_PAUSE_SECONDS)

    async def _inspect(self, container: str) -> _State:
        [details] = json.loads(await self._engine("container", "inspect", container))
        bindings = (details["NetworkSettings"]["Ports"] or {}).get(_SSH_PORT)
        port = int(bindings[0]["HostPort"]) if bindings else None
        return _State(details["State"]["Status"], details["State"]["ExitCode"], port)

    async def _engine(self, verb: str, *arguments: str) -> str:
        return await output_of([*self._options.command, verb, *arguments], f"docker {verb}")

    def _destination(self, port: int) -> str:
        return str(Destination(LOOPBACK, self._options.user, port))


async def _greets(port: int) -> bool:
    """An open port proves nothing: the engine's proxy accepts connections before the server is up."""
    try:
        async with asyncio.timeout(_GREETING_SECONDS):
            reader, writer = await asyncio.open_connection(LOOPBACK, port)
            try:
                # RFC 4253 lets other lines come before the version.
                async for line in reader:
                    if line.startswith(b"SSH-"):
                        return True
            finally:
                writer.close()
    except (OSError, ValueError):  # Refused, reset, timed out, or an endless line.
        return False
    return False


@record
class DockerOptions:
    image: str
    user: str
    command: tuple[str, ...]


def read_options(options: Mapping[str, Any]) -> DockerOptions:
    refuse_unknown(options, "image", *_USER_KEYS, "command")
    return DockerOptions(_image(options), _user(options), _command(options))


def _image(options: Mapping[str, Any]) -> str:
    if "image" not in options:
        raise ValueError("`image` is missing. Name an image that runs an SSH server on port 22")
    image = options["image"]
    if not isinstance(image, str) or not _IMAGE.fullmatch(image):
        raise ValueError("`image` is not an image's name. Write one such as `worker:1`, with no leading `-`")
    return image


def _user(options: Mapping[str, Any]) -> str:
    given = [key for key in _USER_KEYS if key in options]
    if not given:
        return "root"
    key, *others = given
    user = options[key]
    for other in others:
        if options[other] != user:
            raise ValueError(f"`{key}` and `{other}` are one option, and they differ. Keep one of them")
    if not isinstance(user, str) or not USER.fullmatch(user):
        raise ValueError(f"`{key}` is not a login name. Write one such as `root`, with no leading `-`")
    return user


def _command(options: Mapping[str, Any]) -> tuple[str, ...]:
    words = options.get("command", "docker")
    if isinstance(words, str):
        try:
            words = shlex.split(words)
        except ValueError:
            raise ValueError("`command` has an unfinished quote or escape. Close it, or use a list") from None
    if not (
        isinstance(words, list | tuple)
        and words
        and all(isinstance(word, str) and word and "\0" not in word for word in words)
        and not words[0].startswith("-")
    ):
        raise ValueError(
            "`command` is not a program and its arguments. Write `podman`, say, or `[docker, --context, ci]`"
        )
    return tuple(words)
