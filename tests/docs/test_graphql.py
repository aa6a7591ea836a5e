import graphql

from muster.resolvers.root import build_schema
from tests.docs.manual import blocks, commands, each

SCHEMA = graphql.build_schema(str(build_schema()))
ON_THE_COMMAND_LINE = {
    where: arguments[1]
    for where, arguments in commands("muster").items()
    if arguments[0] == "query" and not arguments[1].startswith("-")
}


@each("document", blocks("graphql") | ON_THE_COMMAND_LINE)
def test_an_operation_fits_the_schema(document):
    assert graphql.validate(SCHEMA, graphql.parse(document)) == []


def undescribed(schema):
    parts = {}
    for name, kind in schema.type_map.items():
        if graphql.is_introspection_type(kind):
            continue
        parts[name] = kind
        parts |= {f"{name}.{value_name}": value for value_name, value in getattr(kind, "values", {}).items()}
        for field_name, field in getattr(kind, "fields", {}).items():
            parts[f"{name}.{field_name}"] = field
            for argument_name, argument in getattr(field, "args", {}).items():
                parts[f"{name}.{field_name}({argument_name}:)"] = argument
    return {name for name, part in parts.items() if not (part.description or "").strip()}


def test_every_type_field_argument_and_enum_value_has_a_description():
    assert undescribed(SCHEMA) == set()


def test_a_missing_description_would_be_noticed():
    bare = graphql.build_schema("type Query { find(by: Filter): ID } enum Filter { ALL }")
    assert undescribed(bare) == {"Query", "Query.find", "Query.find(by:)", "Filter", "Filter.ALL"}
