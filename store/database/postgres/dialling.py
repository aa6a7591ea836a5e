"""Opens one connection to one server."""

import socket
import ssl
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import urlencode

import asyncpg

from muster.store.database.postgres.address import PostgresAddress, Server
from muster.store.database.postgres.tls import own_context

if TYPE_CHECKING:
    Driver = asyncpg.Connection[Any]
else:
    Driver = asyncpg.Connection

_TCP_OPTIONS = {
    "keepalives_idle": "TCP_KEEPIDLE",
    "keepalives_interval": "TCP_KEEPINTVL",
    "keepalives_count": "TCP_KEEPCNT",
    "tcp_user_timeout": "TCP_USER_TIMEOUT",
}
# asyncpg takes most of these from a URL alone.
_FOR_ASYNCPG = (
    *("sslmode", "sslnegotiation", "sslrootcert", "sslcert", "sslkey", "sslpassword", "sslcrl"),
    *("ssl_min_protocol_version", "ssl_max_protocol_version", "krbsrvname", "gsslib"),
)


async def dial(server: Server, address: PostgresAddress, **options: Any) -> Driver:
    """`options` are those of `asyncpg.connect`."""
    parameters = address.parameters
    settings = {
        "application_name": parameters.get("application_name") or parameters.get("fallback_application_name"),
        "options": parameters.get("options"),
    }
    query = {name: parameters[name] for name in _FOR_ASYNCPG if name in parameters}
    query["target_session_attrs"] = "any"  # Or asyncpg would read the variable. `Primary` does the choosing.
    try:
        driver: Driver = await asyncpg.connect(
            f"postgresql://?{urlencode(query)}",
            host=server.hostaddr or server.host or None,
            port=server.port,
            user=parameters["user"],
            password=address.password_for(server),
            database=parameters["dbname"],
            ssl=own_context(parameters, server),
            server_settings={name: value for name, value in settings.items() if value} | address.settings,
            timeout=cast(float, None),  # The caller's time limit covers this.
            **options,
        )
    except ssl.SSLCertVerificationError as error:
        if parameters.get("channel_binding") != "require":
            raise
        raise ConnectionError(
            f"{error}. Muster meets channel_binding=require by verifying the server's certificate and name. "
            "Give its authority with sslrootcert=FILE."
        ) from error
    try:
        _keep_alive(driver, parameters)
    except OSError:
        driver.terminate()
        raise
    return driver


def _keep_alive(driver: Any, parameters: dict[str, str]) -> None:
    link = driver._transport.get_extra_info("socket")  # asyncpg has no public way to its socket.
    if link.family == socket.AF_UNIX or parameters.get("keepalives") == "0":
        return
    link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, option in _TCP_OPTIONS.items():
        # As in libpq, 0 leaves the system's own value, and an option that the system lacks has no effect.
        if int(parameters.get(name, 0)) > 0 and hasattr(socket, option):
            link.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), int(parameters[name]))
