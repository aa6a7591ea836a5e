"""A PostgreSQL address, with its defaults filled in and every parameter accounted for."""

import os
import re
from dataclasses import field, replace

from muster.model.errors import SetupError
from muster.model.records import record
from muster.store.database.postgres import libpq
from muster.store.database.postgres.synonyms import in_libpq_terms
from muster.store.database.postgres.syntax import read_keywords, read_url

_CONNECT_TIMEOUT_SECONDS = 3
_NUMBERS = (
    *("connect_timeout", "tcp_user_timeout"),
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"),
)
# Parameters that asyncpg lacks, each with the values that need no support. Any other value is refused
# for a safeguard, and ignored with a warning for the rest.
_SAFEGUARDS = {
    "gssencmode": ("disable", "prefer"),
    "min_protocol_version": ("3.0",),
    "require_auth": (),
    "requirepeer": (),
    "sslcertmode": ("allow",),
    "sslcrldir": (),
    "sslsni": ("1",),
}
_IGNORABLE = {
    "client_encoding": ("utf8", "utf-8", "auto"),
    "gssdelegation": ("0",),
    "replication": ("0", "false", "off", "no"),
    "sslcompression": ("0",),
    **dict.fromkeys(("oauth_issuer", "scram_client_key", "sslkeylogfile"), ()),
}
_SWALLOWED_SECRET = re.compile(r"(password|pwd)\s*=|://", re.IGNORECASE)
_SEARCH_PATH_OPTION = re.compile(r"(-c\s*|--)search[_-]path=(\\.|\S)*", re.IGNORECASE)


@record
class Server:
    host: str
    """A name, an IP address or a socket's folder. If empty, the usual sockets."""
    hostaddr: str
    """If not empty, where to connect. `host` then serves for the certificate and the password file."""
    port: int

    @property
    def is_socket(self) -> bool:
        return not self.hostaddr and self.host[:1] in ("", "/")

    def __str__(self) -> str:
        host = self.hostaddr or self.host
        return f"[{host}]:{self.port}" if ":" in host and "/" not in host else f"{host}:{self.port}"


@record
class PostgresAddress:
    servers: tuple[Server, ...]
    schema: str | None
    insists_on_schema: bool
    """Whether the schema came as `currentSchema`, which is used even beside tables that 0.1 made."""
    declares_pooler: bool
    warnings: tuple[str, ...]
    parameters: dict[str, str] = field(repr=False)
    """By libpq's names. `user`, `dbname` and `sslmode` are always there."""
    settings: dict[str, str] = field(repr=False)
    """Sent to the server at the start of each session."""

    @property
    def connect_timeout(self) -> float | None:
        """In seconds, for each server. None is no limit."""
        seconds = int(self.parameters.get("connect_timeout", _CONNECT_TIMEOUT_SECONDS))
        return seconds if seconds > 0 else None

    def password_for(self, server: Server) -> str:
        """Read afresh, so that the password file can change under a running gateway."""
        login = {name: self.parameters.get(name, "") for name in ("user", "dbname", "password", "passfile")}
        place = {"host": server.host, "hostaddr": server.hostaddr, "port": str(server.port)}
        return login["password"] or libpq.resolve(self.parameters | login | place).password

    def with_default_search_path(self) -> "PostgresAddress":
        options = _SEARCH_PATH_OPTION.sub("", self.parameters.get("options", "")).strip()
        parameters = self.parameters | ({"options": options} if "options" in self.parameters else {})
        settings = {name: value for name, value in self.settings.items() if name.lower() != "search_path"}
        return replace(self, schema=None, parameters=parameters, settings=settings)

    def __str__(self) -> str:
        user, dbname = self.parameters["user"], self.parameters["dbname"]
        if "@" in dbname:  # The host and the name may be the rest of a password with a bare @ in it.
            return f"postgresql://{user}@..."
        return f"postgresql://{user}@{','.join(map(str, self.servers))}/{dbname}"


def parse_postgres(text: str, *, is_url: bool) -> PostgresAddress:
    warnings: list[str] = []
    written = read_url(text) if is_url else read_keywords(text)
    _refuse_swallowed_secrets(written)
    given = in_libpq_terms(written, warnings, is_jdbc=text.startswith("jdbc:"))
    _refuse_ambiguous_target(given)
    settings = {name: given.pop(name) for name in list(given) if name not in libpq.KEYWORDS}
    schema, current_schema, pooler = (
        settings.pop(name, None) for name in ("schema", "currentSchema", "pgbouncer")
    )

    parameters = libpq.resolve(given).parameters
    servers = _servers(parameters)
    _check_support(parameters, warnings)
    _drop_missing_files(parameters, warnings)
    if parameters.get("channel_binding") == "require":
        _verify_in_place_of_binding(parameters, servers)
    address = PostgresAddress(
        servers,
        current_schema or schema,
        bool(current_schema),
        pooler in ("true", "1"),
        (),
        parameters,
        settings,
    )
    # A missing password would otherwise show only in a fail-over.
    if 0 < len(lacking := [each for each in servers if not address.password_for(each)]) < len(servers):
        warnings.append(f"The password file has no line for {', '.join(map(str, lacking))}.")
    return replace(address, warnings=tuple(warnings))


def _refuse_swallowed_secrets(written: dict[str, str]) -> None:
    """As in `user= password=x`, or `host=db;password=x`. Errors would go on to quote the value."""
    for name, value in written.items():
        if name not in ("password", "sslpassword", "options") and _SWALLOWED_SECRET.search(value):
            raise SetupError(
                f"In the database's address, `{name}` runs on into what follows it. "
                "Separate keywords with spaces, and the parameters of a URL with &."
            )


def _refuse_ambiguous_target(given: dict[str, str]) -> None:
    """Refuses what could lead to another server than the one that the address seems to name."""
    for name in ("service", "hostaddr"):
        if "host" in given and name not in given and os.environ.get(variable := f"PG{name.upper()}"):
            raise SetupError(
                f"{variable} is set, and the database's address names a host. "
                f"Unset the variable, or give `{name}` in the address."
            )
    for name, variable in {
        "host": "PGHOST",
        "port": "PGPORT",
        "user": "PGUSER",
        "dbname": "PGDATABASE",
    }.items():
        if given.get(name) == "" and (os.environ.get(variable) or given.get("service")):
            raise SetupError(f"`{name}` is empty in the database's address. Give it a value, or take it out.")
    wanted = given.get("target_session_attrs") or "any"
    if wanted not in ("any", "read-write", "primary", "prefer-standby"):
        raise SetupError(f"Muster needs the server that takes writes. Remove target_session_attrs={wanted}.")


def _servers(parameters: dict[str, str]) -> tuple[Server, ...]:
    hosts, addresses, ports = (parameters.get(name, "").split(",") for name in ("host", "hostaddr", "port"))
    if not all(
        re.fullmatch(r" *\+?\d{0,5} *", port) and 0 < int(port.strip() or 1) < 2**16 for port in ports
    ):
        raise SetupError("The database's port must be a number from 1 to 65535.")
    if any(re.fullmatch(r"[^/:]*:\d*", host) for host in hosts):
        raise SetupError("The database's `host` or PGHOST has a port in it. Give that as `port` or PGPORT.")
    # libpq has checked that each list is one entry, or one for each server.
    count = max(len(hosts), len(addresses))
    hosts, addresses, ports = (each * (count // len(each)) for each in (hosts, addresses, ports))
    return tuple(map(Server, hosts, addresses, (int(port.strip() or 5432) for port in ports)))


def _check_support(parameters: dict[str, str], warnings: list[str]) -> None:
    for name, value in parameters.items():
        if name in _NUMBERS and not re.fullmatch(r"\s*[-+]?\d+\s*", value):
            raise SetupError(f"`{name}` in the database's address must be a whole number.")
        if name in _SAFEGUARDS and value.lower() not in _SAFEGUARDS[name]:
            raise SetupError(
                f"Muster's driver cannot honour `{name}`. Take it out of the address, the service file or "
                "the PG variables. To authenticate the server, use sslmode=verify-full."
            )
        if name in _IGNORABLE and value.lower() not in _IGNORABLE[name]:
            warnings.append(f"`{name}` is ignored, since Muster's driver lacks it.")


def _drop_missing_files(parameters: dict[str, str], warnings: list[str]) -> None:
    """libpq ignores a missing file, unless it needs the root certificates to verify."""
    verifies = parameters["sslmode"].startswith("verify") or parameters.get("channel_binding") == "require"
    for name in ("sslrootcert", "sslcert", "sslkey", "sslcrl"):
        path = parameters.get(name)
        if path not in (None, "system") and not os.path.exists(parameters[name]):  # noqa: PTH110
            warnings.append(f"`{name}` names a file that does not exist.")
            if not (name == "sslrootcert" and verifies):
                del parameters[name]


def _verify_in_place_of_binding(parameters: dict[str, str], servers: tuple[Server, ...]) -> None:
    """asyncpg lacks channel binding. Checking the server's certificate and name stops the same attacker."""
    if parameters["sslmode"] == "disable" or any(server.is_socket for server in servers):
        raise SetupError("channel_binding=require needs TLS, so neither sslmode=disable nor a socket.")
    parameters["sslmode"] = "verify-full"
    if not os.path.exists(os.path.expanduser("~/.postgresql/root.crt")):  # noqa: PTH110, PTH111
        parameters.setdefault("sslrootcert", "system")
