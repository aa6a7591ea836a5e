"""A real nginx, on loopback, that runs the manual's block in front of two gateways."""

import asyncio
import ipaddress
import ssl
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import httpx
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.docs.manual import ROOT, blocks
from tests.support.programs import free_port, require_program
from tests.support.waiting import PATIENCE, eventually

# One process, so that killing it leaves no worker behind. It writes only to its own folder.
SETTINGS = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log access.log;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    scgi_temp_path scgi;
    uwsgi_temp_path uwsgi;
    include muster.conf;
}
"""


@dataclass(frozen=True)
class Proxy:
    """Stands in for a gateway in a `Client`, over HTTP."""

    base_url: str
    url: str
    http: httpx.AsyncClient


@asynccontextmanager
async def running_nginx(folder, gateways):
    program, address = require_program("nginx", also_in=["/usr/sbin"]), f"127.0.0.1:{free_port()}"
    certificate, key, log = folder / "muster.pem", folder / "muster.key", folder / "error.log"
    _write_certificate(certificate, key)
    (folder / "muster.conf").write_text(_manuals_block(address, gateways, certificate, key))
    (folder / "nginx.conf").write_text(SETTINGS)
    process = await asyncio.create_subprocess_exec(program, "-p", folder, "-c", "nginx.conf", "-e", log)
    trust = ssl.create_default_context(cafile=certificate)
    http = httpx.AsyncClient(verify=trust, timeout=PATIENCE, trust_env=False)

    async def answers():
        assert process.returncode is None, f"nginx exited:\n{log.read_text()}"
        try:
            return (await http.get(f"https://{address}/healthz")).is_success
        except httpx.ConnectError:
            return False

    try:
        async with http:
            await eventually(answers)
            yield Proxy(f"https://{address}", f"https://{address}/graphql", http)
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()
        print(log.read_text())  # pytest shows it if the test failed.


def _manuals_block(address, gateways, certificate, key):
    [block] = blocks("nginx", [ROOT / "docs/how-to/serve-over-tls.md"]).values()
    first, second = gateways
    for theirs, ours in {
        "listen 443": f"listen {address}",
        "10.0.0.11:8080": f"127.0.0.1:{first.port}",
        "10.0.0.12:8080": f"127.0.0.1:{second.port}",
        "/etc/ssl/muster.pem": str(certificate),
        "/etc/ssl/muster.key": str(key),
    }.items():
        # An address that was missed would lead off this machine.
        assert block.count(theirs) == 1, theirs
        block = block.replace(theirs, ours)
    return block


def _write_certificate(certificate_file, key_file):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=muster.example")
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(loopback, critical=False)
        .sign(key, hashes.SHA256())
    )
    certificate_file.write_bytes(certificate.public_bytes(Encoding.PEM))
    key_file.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
