"""Finds the attributes of records that a document's fields read."""

from collections import defaultdict
from collections.abc import Iterable

from graphql import GraphQLField, GraphQLInterfaceType, GraphQLSchema

from muster.model.selections import WHOLE, Selection, attributes_behind
from muster.schema.declarations import READS, SHOWN_RECORDS
from muster.schema.strawberry_adapter import attribute_behind, metadata_of


def selection_of(schema: GraphQLSchema, fields: Iterable[tuple[str, str]]) -> Selection:
    """Each of `fields` is the name of a type, and of one of its fields."""
    read: dict[type, set[str]] = defaultdict(set)
    for type_name, field_name in fields:
        parent = schema.type_map[type_name]
        for type_ in (
            schema.get_possible_types(parent) if isinstance(parent, GraphQLInterfaceType) else [parent]
        ):
            if type_.name in SHOWN_RECORDS and (field := getattr(type_, "fields", {}).get(field_name)):
                read[SHOWN_RECORDS[type_.name]].update(_read_by(field))
    return Selection({each: attributes_behind(each, names) for each, names in read.items()})


def _read_by(field: GraphQLField) -> Iterable[str]:
    attribute = attribute_behind(field)
    return [attribute] if attribute else metadata_of(field).get(READS, [WHOLE])
