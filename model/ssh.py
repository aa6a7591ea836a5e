"""SSH destinations, the command line that reaches one, and when a failed login is tried again."""

import ipaddress
import os
import random
import re
import shutil
import subprocess
from functools import cache

from muster.model.records import record

LOOPBACK = "127.0.0.1"

# Neither starts with `-` or holds shell syntax, as an ssh config may paste them into a ProxyCommand.
USER = re.compile(r"\w[\w.@-]*", re.ASCII)
_DESTINATION = re.compile(
    rf"""(?:(?P<user>{USER.pattern})@)?
         (?:(?P<name>\w[\w.-]*)|\[(?P<ipv6>[0-9A-Fa-f:.]+(?:%[\w.-]+)?)\])
         (?::(?P<port>\d{{1,9}}))?""",
    re.ASCII | re.VERBOSE,
)
# A user's config is written for logging in by hand. These undo what would break a program's connection.
_FOR_A_PROGRAM = (
    "BatchMode=yes",
    # A shared connection ends, for all who use it, with the ssh that opened it. The user's own may be joined.
    "ControlMaster=no",
    "RequestTTY=no",  # A terminal would echo the input, tokens included.
    "PermitLocalCommand=no",
)
# An older ssh lacks these. `IgnoreUnknown` would displace the config's own list, or hide its misspellings.
_WHERE_KNOWN = ("RemoteCommand=none", "SessionType=default", "StdinNull=no", "ForkAfterAuthentication=no")
_UNCHECKED_HOST_KEY = (
    "StrictHostKeyChecking=no",
    "UserKnownHostsFile=/dev/null",
    "GlobalKnownHostsFile=/dev/null",
    "LogLevel=ERROR",  # Or ssh announces the new key on the command's stderr.
)
ERRORS_ONLY = "LogLevel=ERROR"
"""ssh then says why a login failed, which `LoginRetries` needs, and nothing else."""
NO_FORWARDINGS = "ClearAllForwardings=yes"
"""It also clears those of the command line, such as `-R`."""

_DENIED = re.compile("Permission denied|Host key verification failed|Too many authentication failures")
_HUNG_UP = re.compile("Connection (closed|reset)|Broken pipe")
# A proxy or a jump host hangs up too, but first says why.
_DOWN = re.compile("Connection refused|No route to host|timed out|forwarding failed")
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.2, 2


@record
class Destination:
    """A field that is None is left to the user's ssh config."""

    host: str
    user: str | None = None
    port: int | None = None

    def __str__(self) -> str:
        user = f"{self.user}@" if self.user else ""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{user}{host}:{self.port}" if self.port else f"{user}{host}"


def parse_destination(text: str) -> Destination:
    """Raises ValueError with the remedy. The text is left out of it, as it may hold a password."""
    match = _DESTINATION.fullmatch(text)
    if match is None:
        raise ValueError(
            "not an SSH destination. Write `host`, `user@host`, `user@host:port` or `[IPv6 address]:port`, "
            "with no leading `-`; ssh options belong in the file that MUSTER_SSH_CONFIG names"
        )
    if match["ipv6"]:
        try:
            ipaddress.IPv6Address(match["ipv6"])
        except ValueError:
            raise ValueError("not an IPv6 address in the brackets. Write one such as `[::1]`") from None
    port = int(match["port"]) if match["port"] else None
    if port is not None and not 1 <= port <= 65535:
        raise ValueError(f"there is no port {port}. Give one from 1 to 65535")
    return Destination(match["name"] or match["ipv6"], match["user"], port)


def ssh_command(destination: str, *options: str, disposable: bool = False) -> list[str]:
    """The arguments up to the remote command. It never prompts. `options` are those of `ssh -o`.

    A `disposable` machine is a container of ours, with a new host key on a port that others have used.
    Its key is neither checked nor recorded. That is safe only on loopback, and is done only there.
    """
    target = parse_destination(destination)
    command = ["ssh"]
    if config := os.environ.get("MUSTER_SSH_CONFIG") or os.environ.get("LORENZ_SSH_CONFIG"):
        command += ["-F", config]
    if disposable and target.host == LOOPBACK:
        options += _UNCHECKED_HOST_KEY
    for option in (*_FOR_A_PROGRAM, *_known_to(shutil.which("ssh")), *options):
        command += ["-o", option]
    if target.user:
        command += ["-l", target.user]
    if target.port:
        command += ["-p", str(target.port)]
    return [*command, "--", target.host]


@cache
def _known_to(ssh: str | None) -> tuple[str, ...]:
    def knows(program: str, option: str) -> bool:
        # With -G, ssh prints its settings and connects to nothing.
        command = [program, "-G", "-F", os.devnull, "-o", option, LOOPBACK]
        return subprocess.run(command, input=b"", capture_output=True, check=False).returncode == 0  # noqa: S603

    return tuple(option for option in _WHERE_KNOWN if ssh and knows(ssh, option))


@record
class LoginRetries:
    """For how many seconds failed logins are tried again."""

    if_busy: float
    """The server hangs up, as sshd does at random while many log in at once (MaxStartups)."""
    if_down: float

    def next_pause(self, complaint: str, elapsed: float) -> float | None:
        """Seconds until the next try, or None to give up. `elapsed` is since the first try began."""
        if _DENIED.search(complaint):
            return None  # Offering a refused key again and again gets an address banned.
        is_busy = _HUNG_UP.search(complaint) and not _DOWN.search(complaint)
        if elapsed >= (self.if_busy if is_busy else self.if_down):
            return None
        # At random, so that those who were turned away together do not return together.
        return min(_SHORTEST_PAUSE + elapsed / 2, _LONGEST_PAUSE) * random.uniform(0.5, 1)  # noqa: S311
