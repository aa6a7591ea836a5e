"""Works out, once for a document, which parts of its answer are plain attributes of records."""

from typing import Any, NamedTuple

from graphql import (
    GraphQLEnumType,
    GraphQLError,
    GraphQLInterfaceType,
    GraphQLList,
    GraphQLNonNull,
    GraphQLObjectType,
    GraphQLOutputType,
    GraphQLScalarType,
    GraphQLSchema,
)
from graphql.execution import Executor
from graphql.execution.collect_fields import FieldDetailsList, GroupedFieldSet

from muster.gateway.execution.generated import Member, Plan, Read, Unusual, object_plan
from muster.schema.declaring import SHOWN_RECORDS
from muster.schema.strawberry_adapter import attribute_behind

# Fragments can select far more fields than a document spells out, so a planner has room for only so many.
# The stock executor completes the rest.
_LEAST_ROOM = 200
_ROOM_PER_FIELD = 12
_MOST_ROOM = 4_000
_MOST_MEMBERS = 64
_LONGEST_KEY = 64


class Selection(NamedTuple):
    """What is selected of one object."""

    plan: Plan
    """Gives every key in order, with None for those in `rest`."""
    rest: GroupedFieldSet
    """The fields that need a resolver, or lead to one."""


class Planner:
    """It holds for one operation, under one set of values for its directives."""

    def __init__(self, document_fields: int) -> None:
        self._room = min(_LEAST_ROOM + _ROOM_PER_FIELD * document_fields, _MOST_ROOM)
        """How many more fields it may keep."""
        self._plans: dict[tuple[object, ...], Plan | None] = {}
        self._selections: dict[tuple[object, ...], Selection | None] = {}

    def plan(
        self, executor: Executor[Any], type_: GraphQLOutputType, fields: FieldDetailsList
    ) -> Plan | None:
        """None unless all that is selected beneath is plain."""
        key = (type_, *[id(field.node) for field in fields])
        if key not in self._plans and self._room > 0:
            self._room -= len(fields)
            self._plans[key] = self._plan(executor, type_, fields)
        return self._plans.get(key)

    def selection(
        self, executor: Executor[Any], type_: GraphQLObjectType, fields: FieldDetailsList
    ) -> Selection | None:
        key = (type_, *[id(field.node) for field in fields])
        if key not in self._selections and self._room > 0:
            self._room -= len(fields)
            self._selections[key] = self._selection(executor, type_, fields)
        return self._selections.get(key)

    def _plan(
        self, executor: Executor[Any], type_: GraphQLOutputType, fields: FieldDetailsList
    ) -> Plan | None:
        if isinstance(type_, GraphQLNonNull):
            return self._non_null_plan(executor, type_.of_type, fields)
        plan = self._non_null_plan(executor, type_, fields)
        return plan and (lambda value: None if value is None else plan(value))

    def _non_null_plan(
        self, executor: Executor[Any], type_: GraphQLOutputType, fields: FieldDetailsList
    ) -> Plan | None:
        """Each of these raises if it is given None."""
        match type_:
            case GraphQLList():
                item = self._plan(executor, type_.of_type, fields)
                return item and (lambda values: list(map(item, values)))
            case GraphQLEnumType():
                return {value.value: name for name, value in type_.values.items()}.__getitem__
            case GraphQLScalarType():
                return _scalar_plan(type_)
            case GraphQLObjectType():
                selection = self.selection(executor, type_, fields)
                return selection.plan if selection and not selection.rest else None
            case GraphQLInterfaceType():
                return self._interface_plan(executor, type_, fields)
        return None

    def _interface_plan(
        self, executor: Executor[Any], type_: GraphQLInterfaceType, fields: FieldDetailsList
    ) -> Plan | None:
        plans = {}
        for record_type, each in types_by_record(executor.schema, type_).items():
            if (plan := self._non_null_plan(executor, each, fields)) is None:
                return None
            plans[record_type] = plan
        return lambda value: plans[type(value)](value)

    def _selection(
        self, executor: Executor[Any], type_: GraphQLObjectType, fields: FieldDetailsList
    ) -> Selection | None:
        try:
            selected = executor.collect_subfields(type_, fields).grouped_field_set
        except GraphQLError:
            return None
        self._room -= sum(map(len, selected.values()))
        # A plan cannot be stopped part-way, so it must not be able to make much more than it is given.
        if (
            self._room < 0
            or len(selected) > _MOST_MEMBERS
            or any(len(key) > _LONGEST_KEY for key in selected)
        ):
            return None
        members, rest, names = [], {}, set()
        for key, subfields in selected.items():
            name = subfields[0].node.name.value
            member = None if name in names else self._member(executor, type_, key, subfields)
            names.add(name)
            members.append(member or Member(key, None, None))
            if member is None:
                rest[key] = subfields
        return Selection(object_plan(SHOWN_RECORDS.get(type_.name, object), members), rest)

    def _member(
        self, executor: Executor[Any], parent: GraphQLObjectType, key: str, fields: FieldDetailsList
    ) -> Member | None:
        name = fields[0].node.name.value
        if name == "__typename":
            return Member(key, None, parent.name)
        # The introspection fields of the query type are not among its own.
        field = parent.fields.get(name)
        if field is None or (attribute := attribute_behind(field)) is None:
            return None
        type_ = field.type.of_type if isinstance(field.type, GraphQLNonNull) else field.type
        plan = self._non_null_plan(executor, type_, fields)
        return plan and Member(key, Read(attribute, is_nullable=type_ is field.type), plan)


def types_by_record(schema: GraphQLSchema, interface: GraphQLInterfaceType) -> dict[type, GraphQLObjectType]:
    """The interface's object types, each under the class of the records that it shows."""
    return {SHOWN_RECORDS[each.name]: each for each in schema.get_possible_types(interface)}


def _scalar_plan(scalar: GraphQLScalarType) -> Plan:
    if scalar.name in ("String", "ID"):
        return str.__str__  # Returns text as it is and raises at all else, with no Python frame.
    coerce = scalar.coerce_output_value

    def plan(value: Any) -> Any:
        if value is None:
            raise Unusual
        return coerce(value)

    return {"Boolean": _BOOLEAN, "Int": _int}.get(scalar.name, plan)


_BOOLEAN = {True: True, False: False}.__getitem__


def _int(value: Any) -> int:
    if type(value) is not int or not -(2**31) <= value < 2**31:
        raise Unusual
    return value
