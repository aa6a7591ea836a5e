"""`sslmode=verify-full` in the two cases that asyncpg lacks: the system's roots, and `hostaddr`."""

import os
import ssl
from typing import Any

from muster.store.database.postgres.address import Server

_VERSIONS = {version.name.lower().replace("_", "."): version for version in ssl.TLSVersion}


class _ContextForHost(ssl.SSLContext):
    """Checks the certificate against `host`, whichever address was dialled."""

    host: str

    def wrap_bio(self, *arguments: Any, **options: Any) -> ssl.SSLObject:
        options["server_hostname"] = self.host
        return super().wrap_bio(*arguments, **options)


def own_context(parameters: dict[str, str], server: Server) -> ssl.SSLContext | None:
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
        context.minimum_version = _VERSIONS[lowest.lower()]
    if highest := parameters.get("ssl_max_protocol_version"):
        context.maximum_version = _VERSIONS[highest.lower()]
    return context
