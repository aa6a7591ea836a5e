"""Opens one asyncpg connection to one server, with the TLS and TCP options that libpq would use."""

import os
import socket
import ssl
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import urlencode

import asyncpg

from muster.store.database.postgres.address import PostgresAddress, Server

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

_TLS_VERSIONS = {version.name.lower().replace("_", "."): version for version in ssl.TLSVersion}


async def open_driver(server: Server, address: PostgresAddress, **options: Any) -> Driver:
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
            ssl=_tls_context(parameters, server),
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


class _ContextForHost(ssl.SSLContext):
    """Checks the certificate against `host`, whichever address was dialled."""

    host: str

    def wrap_bio(self, *arguments: Any, **options: Any) -> ssl.SSLObject:
        options["server_hostname"] = self.host
        return super().wrap_bio(*arguments, **options)


def _tls_context(parameters: dict[str, str], server: Server) -> ssl.SSLContext | None:
    """For `verify-full` with the system's roots or `hostaddr`, which asyncpg lacks. Otherwise None."""
    is_system = parameters.get("sslrootcert") == "system"
    mode = parameters["sslmode"]

    def file(name: str, default: str) -> str | None:
        path = os.path.expanduser(f"~/.postgresql/{default}")  # noqa: PTH111
        return parameters.get(name) or (path if os.path.exists(path) else None)  # noqa: PTH110

    if mode in ("verify-ca", "verify-full") and not (
        "sslrootcert" in parameters or file("sslrootcert", "root.crt")
    ):
        raise ConnectionError(
            f"sslmode={mode} needs root certificates, and there is no ~/.postgresql/root.crt. Add "
            "sslrootcert=FILE, or use the system's with sslmode=verify-full and sslrootcert=system."
        )
    if mode != "verify-full" or not (is_system or server.hostaddr):
        return None

    context = _ContextForHost(ssl.PROTOCOL_TLS_CLIENT)
    context.host = server.host or server.hostaddr or "localhost"
    context.set_alpn_protocols(["postgresql"])
    if is_system:
        context.load_default_certs()
    elif roots := file("sslrootcert", "root.crt"):
        context.load_verify_locations(roots)
    if revoked := file("sslcrl", "root.crl"):
        context.load_verify_locations(revoked)
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_CHAIN
    if certificate := file("sslcert", "postgresql.crt"):
        context.load_cert_chain(
            certificate, file("sslkey", "postgresql.key"), parameters.get("sslpassword", "")
        )
    if lowest := parameters.get("ssl_min_protocol_version"):
        context.minimum_version = _TLS_VERSIONS[lowest.lower()]
    if highest := parameters.get("ssl_max_protocol_version"):
        context.maximum_version = _TLS_VERSIONS[highest.lower()]
    return context
