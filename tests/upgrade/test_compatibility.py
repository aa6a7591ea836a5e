"""Programs written against the latest release's schema keep working."""

import graphql
import pytest

from muster.resolvers.root import build_schema
from tests.upgrade.release import LATEST, git


@pytest.fixture(scope="module")
async def released():
    return graphql.build_schema(await git("show", f"{LATEST.commit}:schema/schema.graphql"))


def breaks(released, sdl):
    schema = graphql.build_schema(sdl)
    changed_defaults = [
        change
        for change in graphql.find_dangerous_changes(released, schema)
        if change.type is graphql.DangerousChangeType.ARG_DEFAULT_VALUE_CHANGE
    ]
    return [
        change.description for change in graphql.find_breaking_changes(released, schema) + changed_defaults
    ]


def test_the_schema_has_no_breaking_change(released):
    assert breaks(released, str(build_schema())) == []


def test_a_field_that_is_gone_would_be_noticed(released):
    assert breaks(released, str(build_schema(worker_registry=False)))
