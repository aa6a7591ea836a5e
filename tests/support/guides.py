"""Checking the manual's examples."""

import re

import graphql

from muster.resolvers.root import build_schema


def assert_operations_fit_the_schema(guide):
    schema = graphql.build_schema(str(build_schema(worker_registry=True)))
    operations = re.findall(r"```graphql\n(.*?)```", guide, re.DOTALL)
    assert operations
    for operation in operations:
        assert graphql.validate(schema, graphql.parse(operation)) == []
