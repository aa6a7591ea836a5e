"""Which certificates an outgoing call trusts, and what to do when one is refused."""

import os
import ssl

import httpx

from muster.model.errors import SetupError


def server_context() -> ssl.SSLContext:
    """Trusts the CAs in SSL_CERT_FILE or SSL_CERT_DIR, or else those that certifi lists."""
    try:
        context = httpx.create_ssl_context()
    except OSError as error:
        raise SetupError(f"The certificates in SSL_CERT_FILE cannot be read: {error.strerror}.") from None
    return _allowing_a_plain_ca(context)


def proxy_context() -> ssl.SSLContext:
    """Trusts what httpx does for a proxy: certifi's CAs, and the system's or those in the same variables."""
    context = httpx.create_ssl_context(trust_env=False)
    context.load_default_certs()
    return _allowing_a_plain_ca(context)


def tls_remedy(cause: str) -> str | None:
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        if variable := _private_ca_variable():
            return f"Check the certificate's names and dates, and that a CA in {variable} signed it."
        return "Check the certificate's names and dates. To trust a private CA, name it in SSL_CERT_FILE."
    if "WRONG_VERSION_NUMBER" in cause or "record layer failure" in cause:
        return "That port seems to speak plain HTTP, as a gateway with no proxy does."
    return None


def _private_ca_variable() -> str | None:
    return next((name for name in ("SSL_CERT_FILE", "SSL_CERT_DIR") if os.environ.get(name)), None)


def _allowing_a_plain_ca(context: ssl.SSLContext) -> ssl.SSLContext:
    # Since 3.13 Python demands extensions that `openssl req -x509` leaves out, and curl does not ask for.
    # The chain, its signatures, its dates and the server's name are checked either way.
    if _private_ca_variable():
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
