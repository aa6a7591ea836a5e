"""An identity provider on loopback: it serves a JWKS and signs JWTs."""

import json
import secrets
import threading
import time
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import RSAAlgorithm


def new_key():
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


class IdentityProvider:
    """Serves from `with IdentityProvider() as provider`."""

    def __init__(self):
        self.fetches = 0
        self.down = False
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, self))
        self.issuer = f"http://127.0.0.1:{self._server.server_port}"
        self.settings = {"jwks_url": f"{self.issuer}/jwks", "issuer": self.issuer, "audience": "muster"}
        self._keys = {}
        self.rotate()

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def rotate(self):
        """Publish one more key, and sign with it from now on."""
        self._key_id = secrets.token_hex(4)
        self._keys[self._key_id] = new_key()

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
        key = self._keys[self._key_id] if key is None else key
        return jwt.encode(payload, key, algorithm, headers={"kid": key_id or self._key_id})

    def key_set(self):
        self.fetches += 1
        return {
            "keys": [
                RSAAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": key_id, "alg": "RS256"}
                for key_id, key in self._keys.items()
            ]
        }


class _Handler(BaseHTTPRequestHandler):
    def __init__(self, provider, *args):
        self.provider = provider
        super().__init__(*args)

    def do_GET(self):
        if self.provider.down:
            self.send_error(503)
            return
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(self.provider.key_set()).encode())

    def log_message(self, *_):
        """Keeps the fetches out of the test output."""
