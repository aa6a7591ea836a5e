"""Puts the parameters that JDBC, Prisma, SQLAlchemy and providers write into libpq's terms."""

from muster.model.errors import SetupError
from muster.store.database.postgres.libpq import KEYWORDS

# These tune another driver, or label the address: Prisma's, SQLAlchemy's, JDBC's, and those of providers.
_TUNING = {
    *("connection_limit", "pool_timeout", "socket_timeout", "statement_cache_size", "sslidentity"),
    *("max_connection_lifetime", "max_idle_connection_lifetime"),
    *("prepared_statement_cache_size", "async_fallback", "command_timeout"),
    *("assumeMinServerVersion", "autosave", "binaryTransfer", "defaultRowFetchSize", "loginTimeout"),
    *("preferQueryMode", "prepareThreshold", "preparedStatementCacheQueries", "reWriteBatchedInserts"),
    *("socketTimeout", "stringtype", "sslfactory"),
    *("supa", "workaround", "uselibpqcompat", "pool", "reconnect", "encoding"),
}

_SYNONYMS = {
    "ApplicationName": "application_name",
    "channelBinding": "channel_binding",
    "connectTimeout": "connect_timeout",
    "database": "dbname",
    "gssEncMode": "gssencmode",
    "loadBalanceHosts": "load_balance_hosts",
    "requiressl": "sslmode",
    "ssl": "sslmode",
    "sslNegotiation": "sslnegotiation",
    "targetServerType": "target_session_attrs",
    "tcpKeepAlive": "keepalives",
    "timeout": "connect_timeout",
}
_VALUES = {
    "keepalives": {"true": "1", "false": "0"},
    "load_balance_hosts": {"true": "random", "false": "disable"},
    "sslmode": {
        **dict.fromkeys(("true", "1", "no-verify"), "require"),
        "false": "disable",
        "0": "prefer",
        "verify_ca": "verify-ca",
        "verify_full": "verify-full",
    },
    "target_session_attrs": {"master": "primary", "secondary": "standby"},
}


def in_libpq_terms(given: dict[str, str], warnings: list[str], *, is_jdbc: bool) -> dict[str, str]:
    given = dict(given)
    if is_jdbc and given.get("ssl") in ("", "true"):
        del given["ssl"]
        trusts_anyone = given.get("sslfactory", "").endswith("NonValidatingFactory")
        given.setdefault("sslmode", "require" if trusts_anyone else "verify-full")
    if (
        given.get("sslfactory", "").endswith("DefaultJavaSSLFactory")
        and given.get("sslmode") == "verify-full"
    ):
        given.setdefault("sslrootcert", "system")
    if given.pop("sslaccept", None) == "strict":  # Prisma's other value asks for no check, like `require`.
        given = {"sslrootcert": "system"} | given | {"sslmode": "verify-full"}
    if "socketFactory" in given or "cloudSqlInstance" in given:
        raise SetupError("Muster cannot load a Java socket factory. Name the host, or its socket's folder.")

    parameters = {}
    for name, value in given.items():
        meant = _SYNONYMS.get(name, name)
        if meant != name and meant in given:
            warnings.append(f"`{name}` is ignored, since `{meant}` is given too.")
        elif name in _TUNING:
            warnings.append(f"`{name}` is ignored, since it is meant for another driver.")
        elif value or name in KEYWORDS:
            parameters[meant] = _VALUES.get(meant, {}).get(value.lower(), value)
        else:
            warnings.append("A parameter with no value is ignored.")  # It may be a piece of a password.
    return parameters
