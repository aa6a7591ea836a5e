"""Draws valid GraphQL documents, and variables for them, from a schema."""

import json
from collections import defaultdict

from graphql import (
    do_types_overlap,
    get_named_type,
    get_nullable_type,
    is_composite_type,
    is_enum_type,
    is_input_object_type,
    is_interface_type,
    is_leaf_type,
    is_list_type,
    is_non_null_type,
    is_required_argument,
)

from muster.resolvers.reach import VIEWS

# They would break generated code, or change what it does, if they became part of its source.
HOSTILE_ALIASES = [
    *(
        "record",
        "value",
        "key_0",
        "given_0",
        "build",
        "make",
        "misfit",
        "pending",
        "isinstance",
        "None",
        "lambda",
    ),
    *("__class__", "__import__", "__builtins__", "__proto__", "_", "k" * 65),
]
_DEPTH = 4
_MISTYPED = (None, "text", 2**40, 1.5, True, [[]], {"unknown": 1})


class Values:
    """What arguments may hold.

    `samples` lists the values for a scalar, under the first of these that it has: "Owner.name", "name"
    or the scalar's own name. The owner is an input type, or the field that takes the argument.
    The names in `always` are never left out or null.
    """

    def __init__(self, samples, always=()):
        self.samples = samples
        self.always = always

    def choices(self, owner, name, leaf):
        if is_enum_type(leaf):
            return list(leaf.values)
        return self.samples.get(f"{owner}.{name}") or self.samples.get(name) or self.samples[leaf.name]


class RandomDocument:
    """One operation. `text` is always valid; `variables()` draws afresh at each call."""

    def __init__(self, random, schema, operation, values, root_field=None, view=None):
        """`root_field` is a field that the operation must select, and `view` the reach that it keeps to."""
        self._view = view
        self._random = random
        self._schema = schema
        self._values = values
        self._variables = {}
        self._fragments = []
        self._keys = set()
        self._calls = defaultdict(list)
        root = getattr(schema, f"{operation}_type")
        selections = self._field(root, root_field or random.choice(list(root.fields)), _DEPTH)
        if operation != "subscription" and self._chance(0.4):
            selections += f" {self._selection(root, _DEPTH)}"
        declared = " ".join(declaration for declaration, _, _ in self._variables.values())
        head = f"{operation}({declared})" if declared else operation
        fragments = [f"fragment {name} on {type_} {body}" for name, type_, body in self._fragments]
        self.text = "\n".join([f"{head} {{ {selections} }}", *fragments])

    def variables(self):
        return {
            name: self._value(*place)
            for name, (_, is_required, place) in self._variables.items()
            if is_required or self._chance(0.75)
        }

    def spoiled_variables(self):
        """With one value, at any depth, left out or replaced by one that is probably of the wrong type."""
        return self._spoil(self.variables())

    def _spoil(self, value):
        if not isinstance(value, dict) or not value:
            return value
        name = self._random.choice(list(value))
        if isinstance(value[name], dict) and self._chance(0.7):
            return value | {name: self._spoil(value[name])}
        if name in self._values.always:
            return value | {name: {"unknown": 1}}
        if self._chance(0.3):
            return {other: kept for other, kept in value.items() if other != name}
        return value | {name: self._random.choice(_MISTYPED)}

    def _chance(self, probability):
        return self._random.random() < probability

    def _selections(self, type_, depth):
        return f"{{ {' '.join(self._selection(type_, depth) for _ in range(self._random.randint(1, 4)))} }}"

    def _selection(self, type_, depth):
        directives = "".join(self._directive(name) for name in ("skip", "include") if self._chance(0.08))
        if depth and self._chance(0.5 if is_interface_type(type_) else 0.12):
            return self._fragment(type_, depth, directives)
        names = [name for name, field in type_.fields.items() if depth or _is_leaf(field)]
        if self._view:
            names = [name for name in names if name in VIEWS[self._view]]
        if not names or self._chance(0.08):
            return self._random.choice(["__typename", "typeName: __typename"]) + directives
        branches = [name for name in names if not _is_leaf(type_.fields[name])]
        name = self._random.choice(branches if branches and self._chance(0.3) else names)
        return " ".join(self._field(type_, name, depth, directives) for _ in range(1 + self._chance(0.1)))

    def _directive(self, name):
        condition = self._schema.get_directive(name).args["if"].type
        return f" @{name}(if: {self._argument(name, 'if', condition)})"

    def _fragment(self, type_, depth, directives):
        conditions = [
            other
            for other in self._schema.type_map.values()
            if is_composite_type(other) and do_types_overlap(self._schema, type_, other)
        ]
        written = [name for name, condition, _ in self._fragments if condition in conditions]
        if written and self._chance(0.3):
            return f"...{self._random.choice(written)}{directives}"
        if self._chance(0.1):
            return f"...{directives} {self._selections(type_, depth - 1)}"
        condition = self._random.choice(conditions)
        body = self._selections(condition, depth - 1)
        if self._chance(0.5):
            return f"... on {condition}{directives} {body}"
        name = f"F{len(self._fragments)}"
        self._fragments.append((name, condition, body))
        return f"...{name}{directives}"

    def _field(self, parent, name, depth, directives=""):
        field = parent.fields[name]
        # A response key means one call throughout the document, so any two selections can merge.
        calls = self._calls[name, str(field.type), *field.args]
        if not calls or self._chance(0.3):
            key = name if name not in self._keys and self._chance(0.8) else self._alias()
            self._keys.add(key)
            arguments = self._arguments(name, field.args)
            calls.append((name if key == name else f"{key}: {name}") + (arguments and f"({arguments})"))
            call = calls[-1]
        else:
            call = self._random.choice(calls)
        if _is_leaf(field):
            return call + directives
        outer, self._view = self._view, self._view and VIEWS[self._view][name]
        selections = self._selections(get_named_type(field.type), depth - 1)
        self._view = outer
        return f"{call}{directives} {selections}"

    def _given(self, members):
        """Some of a field's arguments or an input type's fields, with all that must be given."""
        return [
            (name, member.type)
            for name, member in members.items()
            if is_required_argument(member) or name in self._values.always or self._chance(0.35)
        ]

    def _is_null(self, name, type_):
        return not is_non_null_type(type_) and name not in self._values.always and self._chance(0.2)

    def _alias(self):
        hostile = self._random.choice(HOSTILE_ALIASES)
        return hostile if hostile not in self._keys and self._chance(0.5) else f"alias{len(self._keys)}"

    def _arguments(self, owner, members):
        return ", ".join(
            f"{name}: {self._argument(owner, name, type_)}" for name, type_ in self._given(members)
        )

    def _argument(self, owner, name, type_):
        if self._chance(0.55):
            return self._literal(owner, name, type_, self._arguments)
        variable = f"v{len(self._variables)}"
        has_default = self._chance(0.2)
        default = f" = {self._literal(owner, name, type_, self._constants)}" if has_default else ""
        is_required = not has_default and (is_non_null_type(type_) or name in self._values.always)
        self._variables[variable] = (f"${variable}: {type_}{default}", is_required, (owner, name, type_))
        return f"${variable}"

    def _constants(self, owner, members):
        return ", ".join(
            f"{name}: {self._literal(owner, name, type_, self._constants)}"
            for name, type_ in self._given(members)
        )

    def _literal(self, owner, name, type_, write_members):
        if self._is_null(name, type_):
            return "null"
        type_ = get_nullable_type(type_)
        if is_list_type(type_):
            items = [self._literal(owner, name, type_.of_type, write_members) for _ in self._some()]
            # A lone item stands for a list of one.
            return items[0] if len(items) == 1 and self._chance(0.5) else f"[{', '.join(items)}]"
        if is_input_object_type(type_):
            return f"{{{write_members(type_.name, type_.fields)}}}"
        value = self._random.choice(self._values.choices(owner, name, type_))
        return value if is_enum_type(type_) else _written(value)

    def _value(self, owner, name, type_):
        if self._is_null(name, type_):
            return None
        type_ = get_nullable_type(type_)
        if is_list_type(type_):
            return [self._value(owner, name, type_.of_type) for _ in self._some()]
        if is_input_object_type(type_):
            return {each: self._value(type_.name, each, of) for each, of in self._given(type_.fields)}
        return self._random.choice(self._values.choices(owner, name, type_))

    def _some(self):
        return range(self._random.choice([0, 1, 1, 2, 3, 4]))


def _is_leaf(field):
    return is_leaf_type(get_named_type(field.type))


def _written(value):
    """A JSON value as a GraphQL literal. An object's keys must be GraphQL names."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {_written(member)}' for key, member in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    return json.dumps(value)
