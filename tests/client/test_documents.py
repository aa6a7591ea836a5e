"""Every document of the client is valid against the schema, and its public names are in the manual."""

import importlib
import pkgutil
import re

from graphql import build_schema, parse, validate

import muster.client
from muster.client import delegations, tasks
from tests.docs.manual import ROOT, each

SCHEMA = build_schema((ROOT / "schema/schema.graphql").read_text())

DOCUMENTS = {
    f"{module.name}.{name}": value
    for module in pkgutil.walk_packages(muster.client.__path__, "muster.client.")
    for name, value in vars(importlib.import_module(module.name)).items()
    if isinstance(value, str) and re.match(r"(query|mutation|subscription) [({]", value)
}
for kind in (tasks.KIND, delegations.KIND):
    DOCUMENTS[f"live {kind.root_field}"] = kind.live_document(100)
    DOCUMENTS[f"outcome of {kind.root_field}"] = kind.query(100, kind.outcome)


@each("document", DOCUMENTS)
def test_a_document_is_valid(document):
    assert validate(SCHEMA, parse(document)) == []


def test_the_manual_has_every_public_name():
    manual = (ROOT / "docs/reference/client.md").read_text() + (
        ROOT / "docs/how-to/write-a-worker.md"
    ).read_text()

    assert [name for name in muster.client.__all__ if not re.search(rf"`{name}\b", manual)] == []
