"""The issuer's key set: what may be in it, and what happens while it is slow or away."""

import asyncio
from collections import Counter

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from jwt.algorithms import HMACAlgorithm, OKPAlgorithm, RSAAlgorithm

from muster.gateway.auth import key_set
from muster.model.errors import FaultCode
from tests.support.client import Client
from tests.support.jwks import new_key, public_jwk
from tests.support.waiting import PATIENCE, eventually
from tests.transport.wire import VIEWER

RSA_KEY, EC_KEY, SECRET = new_key(), ec.generate_private_key(ec.SECP384R1()), "s" * 32
OUTAGES = {
    "an error": (500, ""),
    "a redirect": (302, ""),
    "a page": (200, "<html>"),
    "another document": (200, '{"issuer": "muster"}'),
    "a list": (200, "[]"),
    "no keys": (200, '{"keys": []}'),
}


@pytest.fixture(autouse=True)
def no_pause_between_fetches(monkeypatch):
    monkeypatch.setattr(key_set, "REFETCH_SECONDS", 0)


@pytest.fixture
async def status(trusting):
    gateway = await trusting()

    async def status_of(token):
        return (await Client(gateway, token).post(VIEWER)).status_code

    return status_of


async def test_a_known_key_does_not_wait_for_a_fetch_that_newcomers_share(provider, status, monkeypatch):
    monkeypatch.setattr(key_set, "WAIT_SECONDS", PATIENCE)
    assert await status(provider.sign()) == 200
    known = provider.sign(sub="not yet seen")
    provider.answering.clear()
    provider.rotate()
    newcomers = asyncio.gather(*(status(provider.sign(sub=name)) for name in "abc"))
    await eventually(lambda: provider.fetches == 2)

    assert await status(known) == 200

    provider.answering.set()
    assert (await newcomers, provider.fetches) == ([200, 200, 200], 2)


async def test_a_new_key_is_unavailable_until_a_slow_fetch_ends(provider, status, monkeypatch):
    assert await status(provider.sign()) == 200
    monkeypatch.setattr(key_set, "WAIT_SECONDS", 0.05)
    provider.answering.clear()
    provider.rotate()

    assert await status(provider.sign()) == 503

    provider.answering.set()
    monkeypatch.undo()
    assert (await status(provider.sign()), provider.fetches) == (200, 2)


async def test_a_fetch_that_hangs_is_given_up(provider, status, monkeypatch, caplog):
    monkeypatch.setattr(key_set, "FETCH_SECONDS", 0.05)
    provider.answering.clear()
    assert await status(provider.sign()) == 503
    assert "TimeoutError" in caplog.text


@pytest.mark.parametrize("outage", OUTAGES.values(), ids=OUTAGES)
async def test_in_an_outage_a_new_key_is_unavailable_and_a_known_one_works(provider, status, outage, caplog):
    assert await status(provider.sign()) == 200
    known = provider.sign(sub="not yet seen")
    provider.outage = outage
    provider.rotate()

    assert (await status(provider.sign()), await status(known)) == (503, 200)
    assert "jwt.jwks_url" in caplog.text
    assert provider.issuer not in caplog.text

    provider.outage = None
    assert (await status(provider.sign()), await status(provider.sign(key_id="unpublished"))) == (200, 401)


async def test_a_withdrawn_key_is_dropped_while_nobody_calls(provider, status, monkeypatch):
    assert await status(provider.sign()) == 200
    withdrawn = provider.sign(sub="not yet seen")
    provider.published.clear()
    provider.rotate()

    monkeypatch.setattr(key_set, "FRESH_SECONDS", 0)
    await eventually(lambda: provider.fetches >= 3)  # The third begins only once the second has ended.

    assert await status(withdrawn) == 401


@pytest.mark.parametrize(
    ("key", "algorithm"), [(RSA_KEY, "RS256"), (RSA_KEY, "RS512"), (RSA_KEY, "PS256"), (EC_KEY, "ES384")]
)
async def test_keys_may_name_no_algorithm_and_share_an_id(provider, status, key, algorithm):
    provider.published += [public_jwk(RSA_KEY, kid="bare"), public_jwk(EC_KEY, kid="bare")]
    assert await status(provider.sign(key=key, key_id="bare", algorithm=algorithm)) == 200
    assert await status(provider.sign(key=SECRET, key_id="bare", algorithm="HS256")) == 401


async def test_an_ed25519_key_works(provider, status):
    key = ed25519.Ed25519PrivateKey.generate()
    provider.published.append(OKPAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": "edwards"})
    assert await status(provider.sign(key=key, key_id="edwards", algorithm="EdDSA")) == 200


async def test_unusable_keys_do_not_spoil_the_set(provider, status):
    provider.published[:0] = [
        None,
        {"kty": "RSA", "kid": "no numbers"},
        {"kty": "AKP", "kid": "a newer kind", "alg": "ML-DSA-44"},
        public_jwk(RSA_KEY, kid="encrypts", alg="RSA-OAEP", use="enc"),
        public_jwk(RSA_KEY, kid="signs nothing", alg="none"),
        public_jwk(RSA_KEY, kid="two algorithms", alg=["RS256", "PS256"]),
        public_jwk(RSA_KEY, kid=["two", "ids"]),
    ]
    assert await status(provider.sign()) == 200


@pytest.mark.parametrize(
    ("jwk", "key", "algorithm"),
    [
        (HMACAlgorithm.to_jwk(SECRET, as_dict=True), SECRET, "HS256"),
        (RSAAlgorithm.to_jwk(RSA_KEY, as_dict=True), RSA_KEY, "RS256"),
        (public_jwk(RSA_KEY, use="enc"), RSA_KEY, "RS256"),
    ],
    ids=["a shared secret", "a private key", "a key for encryption"],
)
async def test_a_key_that_proves_nothing_is_not_trusted(provider, status, jwk, key, algorithm):
    provider.published.append(jwk | {"kid": "unfit"})
    assert await status(provider.sign(key=key, key_id="unfit", algorithm=algorithm)) == 401


@pytest.mark.parametrize(("others", "expected"), [([], 200), ([public_jwk(EC_KEY, kid="other")], 401)])
async def test_a_jwt_need_not_name_the_only_key(provider, status, others, expected):
    provider.published = [public_jwk(RSA_KEY, kid="first"), *others]
    claims = jwt.decode(provider.sign(), options={"verify_signature": False})
    assert await status(jwt.encode(claims, RSA_KEY, "RS256")) == expected


async def test_the_only_key_may_be_replaced_under_jwts_that_name_none(provider, status):
    claims = jwt.decode(provider.sign(), options={"verify_signature": False})
    assert await status(provider.sign()) == 200
    provider.published = [public_jwk(RSA_KEY)]

    assert await status(jwt.encode(claims, RSA_KEY, "RS256")) == 200
    assert await status(jwt.encode(claims, new_key(), "RS256")) == 401


async def test_a_key_published_during_a_fetch_is_not_refused(provider, status):
    provider.answering.clear()
    first = asyncio.create_task(status(provider.sign()))
    await eventually(lambda: provider.fetches == 1)
    provider.rotate()
    second = asyncio.create_task(status(provider.sign()))
    assert await status("not a JWT") == 401  # By now the second has arrived too.

    provider.answering.set()

    assert (await first, await second) == (200, 200)


async def test_only_so_many_strangers_wait_for_a_fetch(provider):
    async with httpx.AsyncClient(trust_env=False) as http:
        keys = key_set.KeySet(provider.settings["jwks_url"], http)
        faults = await asyncio.gather(*(keys.find("unknown") for _ in range(300)), return_exceptions=True)

    codes = Counter(fault.code for fault in faults)
    assert (codes, provider.fetches) == ({FaultCode.UNAUTHENTICATED: 256, FaultCode.UNAVAILABLE: 44}, 1)
