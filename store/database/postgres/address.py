"""A PostgreSQL address, with its defaults filled in and every parameter accounted for."""

import getpass
import os
import re
from dataclasses import field, replace

from muster.model.errors import SetupError
from muster.model.records import record
from muster.store.database.postgres.defaults import defaults_for
from muster.store.database.postgres.syntax import read_keywords, read_url
from muster.store.database.postgres.vocabulary import (
    FOREIGN,
    HONOURED,
    SAFEGUARDS,
    UNSUPPORTED,
    in_libpq_terms,
)

CONNECT_TIMEOUT_SECONDS = 3
_NUMBERS = (
    *("connect_timeout", "tcp_user_timeout"),
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"),
)
_SWALLOWED_SECRET = re.compile(r"(password|pwd)\s*=|://", re.IGNORECASE)
_SEARCH_PATH_OPTION = re.compile(r"(-c\s*|--)search[_-]path=(\\.|\S)*", re.IGNORECASE)


@record
class Server:
    host: str
    """A name, an IP address or a socket's folder. If empty, the usual sockets."""
    hostaddr: str
    """If not empty, where to connect. `host` then serves for the certificate and the password file."""
    port: int

    def __str__(self) -> str:
        host = self.host or self.hostaddr
        return f"[{host}]:{self.port}" if ":" in host and "/" not in host else f"{host}:{self.port}"


@record
class PostgresAddress:
    servers: tuple[Server, ...]
    has_own_options: bool
    """Whether `options` stands in the address itself."""
    warnings: tuple[str, ...]
    parameters: dict[str, str] = field(repr=False)
    """Those that are honoured, by libpq's names. `user` and `dbname` are always there."""
    settings: dict[str, str] = field(repr=False)
    """For the server, at the start of each session."""

    @property
    def schema(self) -> str | None:
        return self.parameters.get("currentSchema") or self.parameters.get("schema")

    @property
    def names_a_pooler(self) -> bool:
        return self.parameters.get("pgbouncer") in ("true", "1")

    @property
    def connect_timeout(self) -> float | None:
        """For each server."""
        seconds = int(self.parameters.get("connect_timeout", CONNECT_TIMEOUT_SECONDS))
        return seconds if seconds > 0 else None

    def as_first_released(self) -> "PostgresAddress":
        """Without what Muster 0.1 overlooked when it chose where to make its tables."""
        overlooked = {"schema"} if self.has_own_options else {"schema", "options"}
        kept = {name: value for name, value in self.parameters.items() if name not in overlooked}
        return replace(self, parameters=kept)

    def with_default_search_path(self) -> "PostgresAddress":
        kept = {
            name: value for name, value in self.parameters.items() if name not in ("schema", "currentSchema")
        }
        if "options" in kept:
            kept["options"] = _SEARCH_PATH_OPTION.sub("", kept["options"]).strip()
        settings = {name: value for name, value in self.settings.items() if name.lower() != "search_path"}
        return replace(self, parameters=kept, settings=settings)

    def __str__(self) -> str:
        user, dbname = self.parameters["user"], self.parameters["dbname"]
        if "@" in dbname:  # The host and the name may be the rest of a password with a bare @ in it.
            return f"postgresql://{user}@..."
        return f"postgresql://{user}@{','.join(map(str, self.servers))}/{dbname}"


def parse_postgres(text: str, *, is_url: bool) -> PostgresAddress:
    warnings: list[str] = []
    written = read_url(text, warnings) if is_url else read_keywords(text)
    _refuse_swallowed_secrets(written)
    given = in_libpq_terms(written, warnings, is_jdbc=text.startswith("jdbc:"))
    parameters, settings = {}, {}
    for name, value in (defaults_for(given, warnings) | given).items():
        if name in _NUMBERS and not re.fullmatch(r"-?\d+", value):
            warnings.append(f"`{name}` is ignored, since it is not a whole number.")
        elif name in HONOURED:
            parameters[name] = value
        elif name in FOREIGN:
            warnings.append(f"`{name}` is ignored, since it is meant for another driver.")
        elif name not in UNSUPPORTED:
            settings[name] = value
        elif value.lower() not in UNSUPPORTED[name][1]:
            if name in SAFEGUARDS and name in given:
                raise SetupError(f"Muster's driver cannot honour `{name}`. Take it out of the address.")
            warning = f"`{name}` is ignored, since Muster's driver lacks it."
            if name == "channel_binding":
                warning += " To authenticate the server, use sslmode=verify-full."
            warnings.append(warning)
    parameters["user"] = parameters.get("user") or getpass.getuser()
    parameters.setdefault("dbname", parameters["user"])
    _settle_system_roots(parameters, warnings)
    _drop_missing_files(parameters, warnings)
    return PostgresAddress(_servers(parameters), "options" in given, tuple(warnings), parameters, settings)


def _refuse_swallowed_secrets(written: dict[str, str]) -> None:
    """As in `user= password=x`, or `host=db;password=x`. Errors would go on to quote the value."""
    for name, value in written.items():
        if name not in ("password", "sslpassword", "options") and _SWALLOWED_SECRET.search(value):
            raise SetupError(
                f"In the database's address, `{name}` runs on into what follows it. "
                "Separate keywords with spaces, and the parameters of a URL with &."
            )


def _servers(parameters: dict[str, str]) -> tuple[Server, ...]:
    hosts, addresses, ports = (parameters.get(name, "").split(",") for name in ("host", "hostaddr", "port"))
    if not all(re.fullmatch(r"\d{0,5}", port) and 0 < int(port or 1) < 2**16 for port in ports):
        raise SetupError("The database's port must be a number from 1 to 65535.")
    count = max(len(hosts), len(addresses))
    hosts, addresses = (each if any(each) else [""] * count for each in (hosts, addresses))
    ports = ports * count if len(ports) == 1 else ports
    if not len(hosts) == len(addresses) == len(ports):
        raise SetupError("The database's `host`, `hostaddr` and `port` must be lists of one length.")
    return tuple(map(Server, hosts, addresses, (int(port or 5432) for port in ports)))


def _settle_system_roots(parameters: dict[str, str], warnings: list[str]) -> None:
    if parameters.get("sslrootcert") != "system":
        return
    mode = parameters.setdefault("sslmode", "verify-full")
    if mode in ("require", "verify-ca"):  # Anyone can have a certificate that the system trusts.
        raise SetupError(f"sslrootcert=system needs sslmode=verify-full, not {mode}.")
    if mode != "verify-full":
        warnings.append("`sslrootcert` is ignored, since `sslmode` is not verify-full.")
        del parameters["sslrootcert"]


def _drop_missing_files(parameters: dict[str, str], warnings: list[str]) -> None:
    """libpq goes on without them, unless it needs the roots to verify."""
    for name in ("sslrootcert", "sslcert", "sslkey", "sslcrl"):
        path = parameters.get(name)
        if path not in (None, "system") and not os.path.exists(parameters[name]):  # noqa: PTH110
            warnings.append(f"`{name}` names a file that does not exist.")
            if not (name == "sslrootcert" and parameters.get("sslmode", "").startswith("verify")):
                del parameters[name]
