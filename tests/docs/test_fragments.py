"""Examples that are only part of a file, or data for another program, given to what would read them."""

import configparser
import shlex
import sys
from string import Template

import pytest
import yaml

from muster.gateway.settings.gateway import Settings
from muster.store.database.address import PostgresAddress, parse_address
from tests.docs.manual import ROOT, block, blocks, calls, each
from tests.docs.test_commands import parse
from tests.support.directory import Directory

ADDRESSES = [
    line
    for text in blocks("text", [ROOT / "docs/how-to/run-on-postgresql.md"]).values()
    for line in text.splitlines()
]
REGISTER = """mutation { registerWorker(input: {kind: QUEUE, subject: {kind: RECIPIENT, ref: "support"}}) {
    worker { eligibility { canBid } concurrency { maxConcurrent current } }
} }"""


@each("text", {address: address for address in ADDRESSES})
def test_an_address_is_read_without_warnings(text):
    address = parse_address(text)

    assert isinstance(address, PostgresAddress)
    assert (address.parameters["dbname"], address.warnings) == ("muster", ())


@pytest.fixture
def export(monkeypatch):
    def export(script):
        for arguments in calls("export", script):
            for argument in arguments:
                monkeypatch.setenv(*argument.split("=", 1))

    return export


def test_the_databases_variable_is_read(export):
    export(block("sh", "docs/how-to/run-on-postgresql.md"))
    assert isinstance(parse_address(Settings.load().database), PostgresAddress)


def test_the_variables_for_jwts_mean_what_keycloaks_settings_do(export, tmp_path):
    file = tmp_path / "muster.yaml"
    file.write_text(block("yaml", "docs/how-to/sign-in-with-jwts.md", "realm_access"))
    wanted = Settings.load(file).jwt
    file.write_text(block("yaml", "docs/how-to/sign-in-with-jwts.md", "https://login.example/.well-known"))

    export(block("sh", "docs/how-to/sign-in-with-jwts.md"))

    found = Settings.load(file).jwt
    assert (found.scope_claim, found.scope_map) == (wanted.scope_claim, wanted.scope_map)


async def test_a_directorys_answer_is_understood(embed_gateway, tmp_path):
    with Directory() as directory:
        settings = {"gateway": {"recipients": {"url": directory.url}}}
        tenant = (await embed_gateway(str(tmp_path / "muster.db"), settings=settings)).tenant()
        directory.answer_with(tenant.name, block("json", "docs/reference/settings.md").encode())

        worker = (await (await tenant.client()).query(REGISTER))["registerWorker"]["worker"]

    assert worker == {"eligibility": {"canBid": True}, "concurrency": {"maxConcurrent": 5, "current": 2}}


async def test_a_recipient_source_serves_a_gateway(embed_gateway, tmp_path, monkeypatch, cleanup):
    (tmp_path / "always_there.py").write_text(block("python", "docs/reference/settings.md"))
    monkeypatch.syspath_prepend(tmp_path)
    cleanup.callback(sys.modules.pop, "always_there", None)
    settings = {"gateway": {"recipients": {"source": "always_there:AlwaysThere"}}}
    client = await (await embed_gateway(str(tmp_path / "muster.db"), settings=settings)).tenant().client()

    assert (await client.query(REGISTER))["registerWorker"]["worker"]["eligibility"]["canBid"]


def test_the_new_lines_fit_the_compose_file():
    [(anchor, lines)] = yaml.safe_load(block("text", "docs/how-to/run-in-containers.md")).items()
    present = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())[anchor]

    [(_file, mounted_at, _mode)] = [volume.split(":") for volume in lines["volumes"]]
    assert lines["environment"] == {"MUSTER_CONFIG": mounted_at}
    assert "volumes" not in present
    assert "MUSTER_CONFIG" not in present["environment"]


def test_the_workers_variables_complete_the_unit():
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string((ROOT / "deploy/muster-work@.service").read_text().replace("%i", "builder"))
    lines = [
        *unit["Service"]["Environment"].split(),
        *block("ini", "docs/how-to/run-in-containers.md").splitlines(),
    ]
    variables = dict(line.split("=", 1) for line in lines)

    _muster, *arguments = shlex.split(Template(unit["Service"]["ExecStart"]).substitute(variables))

    parse(arguments)
    assert arguments[arguments.index("--") + 1 :] == variables["COMMAND"].split()
    assert {"MUSTER_URL", "MUSTER_TOKEN"} <= variables.keys()
