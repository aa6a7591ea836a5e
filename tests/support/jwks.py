"""An identity provider on loopback: it serves a JWKS and signs JWTs."""

import json
import secrets
import threading
import time
from contextlib import suppress
from functools import cache, partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import ECAlgorithm, RSAAlgorithm


def new_key():
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


@cache
def _first_key():
    """Providers share it, since a key is slow to make."""
    return new_key()


def public_jwk(key, **members):
    kind = RSAAlgorithm if isinstance(key, rsa.RSAPrivateKey) else ECAlgorithm
    return kind.to_jwk(key.public_key(), as_dict=True) | members


class IdentityProvider:
    """Serves from `with IdentityProvider() as provider`.

    It publishes the JWKs in `published`. Clear `answering` to make it hang, and set `outage` to a status
    and a body to make it answer with those.
    """

    def __init__(self):
        self.fetches = 0
        self.published = []
        self.outage = None
        self.answering = threading.Event()
        self.answering.set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, self))
        self.issuer = f"http://127.0.0.1:{self._server.server_port}"
        self.settings = {"jwks_url": f"{self.issuer}/jwks", "issuer": self.issuer, "audience": "muster"}
        self.rotate(_first_key())

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()

    def rotate(self, key=None):
        """Publish one more key, and sign with it from now on."""
        self._key_id, self._key = secrets.token_hex(4), key or new_key()
        self.published.append(public_jwk(self._key, kid=self._key_id, alg="RS256"))

    def sign(self, *, key=None, key_id=None, algorithm="RS256", **claims):
        """Return a JWT that is valid but for what the arguments change. A claim of None is left out."""
        valid = {
            "iss": self.issuer,
            "aud": self.settings["audience"],
            "exp": int(time.time()) + 600,
            "sub": "dispatcher",
            "tenant": "acme",
            "scope": "read",
        }
        payload = {name: value for name, value in (valid | claims).items() if value is not None}
        key = self._key if key is None else key
        return jwt.encode(payload, key, algorithm, headers={"kid": key_id or self._key_id})

    def sign_exactly(self, claims):
        return jwt.encode(claims, self._key, "RS256", headers={"kid": self._key_id})


class _Handler(BaseHTTPRequestHandler):
    def __init__(self, provider, *args):
        self.provider = provider
        super().__init__(*args)

    def do_GET(self):
        status, body = self.provider.outage or (200, json.dumps({"keys": self.provider.published}))
        self.provider.fetches += 1
        self.provider.answering.wait()
        with suppress(ConnectionError):  # The gateway may have given up.
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *_):
        """Keeps the fetches out of the test output."""
