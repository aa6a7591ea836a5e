"""The table of operations leads to the code of every root field."""

import re

import graphql
import pytest
from strawberry.utils.str_converters import to_snake_case

from tests.docs.manual import ROOT

SCHEMA = graphql.build_schema((ROOT / "schema/schema.graphql").read_text())
OPERATIONS = {*SCHEMA.query_type.fields, *SCHEMA.mutation_type.fields, *SCHEMA.subscription_type.fields}
ROWS = re.findall(
    r"^\| (.*) \| `(resolvers/.*)` \| (.*) \|$", (ROOT / "CONTRIBUTING.md").read_text(), re.MULTILINE
)


def defines(module, name):
    return re.search(rf"\b(def|class) {name}\b", (ROOT / module).read_text())


@pytest.mark.parametrize("operation", sorted(OPERATIONS))
def test_an_operation_is_where_the_table_says(operation):
    [(resolvers, work)] = [row for operations, *row in ROWS if f"`{operation}`" in operations]
    name = to_snake_case(operation)
    other_name, module = re.match(r"(?:`(\w+)` in )?`(.*?)`", work).groups()

    assert defines(resolvers, name)
    assert defines(module, other_name or name)
