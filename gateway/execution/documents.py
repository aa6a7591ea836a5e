"""Parses, validates and analyses each distinct document once, and keeps it with its compiled operations."""

import asyncio
from collections import Counter, OrderedDict
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

from graphql import (
    ArgumentNode,
    DocumentNode,
    FieldNode,
    FragmentDefinitionNode,
    GraphQLError,
    GraphQLSchema,
    Lexer,
    Node,
    ObjectFieldNode,
    OperationDefinitionNode,
    Source,
    Token,
    TypeInfo,
    TypeInfoVisitor,
    VariableDefinitionNode,
    VariableNode,
    Visitor,
    validate,
    visit,
)
from graphql.execution import Executor
from graphql.execution.collect_fields import FragmentDetails
from graphql.execution.values import VariableValues
from graphql.language import SKIP, VisitorAction
from graphql.language.parser import Parser

from muster.fleet.wakeups.waiters import Parking, unattended
from muster.gateway.execution.closed_fields import closed_fields
from muster.gateway.execution.compiler import Compiled, Compiler
from muster.gateway.execution.cost import SIZING_ARGUMENTS, Estimate, count_values, size_of
from muster.gateway.execution.inputs import compile_variables
from muster.gateway.execution.results import Rejected
from muster.gateway.fairness.scheduler import TimeSlice
from muster.model.errors import Fault, FaultCode
from muster.model.limits import Limits
from muster.model.records import record
from muster.schema.declarations import PERSONAL
from muster.schema.selections import selection_of
from muster.schema.strawberry_adapter import metadata_of

_BYTES_PER_TOKEN = 400  # With its part of the syntax tree.
CACHED_BYTES = 32 * 1024 * 1024
CACHED_DOCUMENTS = 1_000  # Each takes 10 to 30 KiB beyond its footprint.
_CACHED_ESTIMATES = 128
# The `Compiled.size` that a document's operations and variants may have between them.
_LEAST_COMPILED_SIZE = 1_000
_SIZE_PER_FIELD = 30
MOST_COMPILED_SIZE = 10_000
_COMPILED_BYTES = 400  # For each unit of that size.


class _Survey(Visitor):
    """Notes what a valid document asks for, in any of its operations and fragments."""

    def __init__(self, schema: GraphQLSchema, types: TypeInfo) -> None:
        super().__init__()
        self._schema = schema
        self._types = types
        self.is_personal = False
        self.sizes: set[str] = set()
        self.conditions: set[str] = set()
        """The variables that decide an operation's cost, and those that decide which fields it selects."""
        self.fields: set[tuple[str, str]] = set()
        self.shaping_variables: set[str] = set()

    def enter_variable_definition(self, _node: VariableDefinitionNode, *_: object) -> VisitorAction:
        return SKIP

    def enter_field(self, node: FieldNode, *_: object) -> None:
        self.fields.add((str(self._types.get_parent_type()), node.name.value))
        field = self._types.get_field_def()
        if field and PERSONAL.items() <= metadata_of(field).items():
            self.is_personal = True

    def enter_argument(self, node: ArgumentNode | ObjectFieldNode, *_: object) -> VisitorAction:
        if node.name.value in (*SIZING_ARGUMENTS, "if") and isinstance(node.value, VariableNode):
            (self.conditions if node.name.value == "if" else self.sizes).add(node.value.name.value)
        at_stream = self._types.get_parent_type() is self._schema.subscription_type
        # A stream's own arguments say where it starts and what it lets through, not how a batch is rendered.
        return SKIP if at_stream and self._types.get_directive() is None else None

    enter_object_field = enter_argument

    def enter_variable(self, node: VariableNode, *_: object) -> None:
        self.shaping_variables.add(node.name.value)


class _Count(Visitor):
    """Validation and execution take time for each field, so the count is checked before either."""

    def __init__(self, limits: Limits) -> None:
        super().__init__()
        self._limits = limits
        self.fields = 0
        self.variable_uses: Counter[str] = Counter()

    def enter_field(self, *_: Node) -> None:
        self.fields += 1
        if self.fields > self._limits.fields:
            message = self._limits.describe("fields", "The number of fields in the document")
            raise Fault(FaultCode.LIMIT_EXCEEDED, message)

    enter_fragment_spread = enter_field

    def enter_variable_definition(self, *_: Node) -> VisitorAction:
        return SKIP

    def enter_variable(self, node: VariableNode, *_: object) -> None:
        self.variable_uses[node.name.value] += 1


@record
class BoundOperation:
    """An operation with its variables."""

    document: "Document"
    operation: OperationDefinitionNode
    variables: VariableValues
    variant: tuple[object, ...]
    """Equal for two bound operations that select the same fields."""
    objects: int
    request_bytes: int


class Document:
    def __init__(self, schema: GraphQLSchema, text: str, limits: Limits) -> None:
        self.schema = schema
        self._limits = limits
        self.text = text
        self.tree, self.tokens = parse(text, limits)
        self.footprint = len(text) + _BYTES_PER_TOKEN * self.tokens
        visit(self.tree, count := _Count(limits))
        self.fields, self._variable_uses = count.fields, count.variable_uses
        self._most_uses = max(count.variable_uses.values(), default=0)
        if errors := validate(schema, self.tree):
            raise Rejected(errors)
        types = TypeInfo(schema)
        visit(self.tree, TypeInfoVisitor(types, survey := _Survey(schema, types)))
        names = {name for _, name in survey.fields}
        self.reads_head = "asOf" in names or (str(schema.query_type), "cursor") in survey.fields
        self.reads_a_wait = "waitingOn" in names
        self.is_personal = survey.is_personal
        self._sizes, self._conditions = sorted(survey.sizes), sorted(survey.conditions)
        self.selection = selection_of(schema, survey.fields)
        self._shaping_variables = sorted(survey.shaping_variables)
        self.fragments: dict[str, FragmentDetails] = {}
        self._operations = {}
        for each in self.tree.definitions:
            if isinstance(each, OperationDefinitionNode):
                self._operations[_name(each)] = each, compile_variables(schema, each)
            elif isinstance(each, FragmentDefinitionNode):
                self.fragments[each.name.value] = FragmentDetails(each)
        if len(self._operations) == 1:
            self._operations[None] = next(iter(self._operations.values()))
        self.max_size = min(_LEAST_COMPILED_SIZE + _SIZE_PER_FIELD * self.fields, MOST_COMPILED_SIZE)
        self.variants: dict[tuple[object, ...], Compiled] = {}
        self.compiled_size = 0
        self._estimates: dict[tuple[object, ...], int] = {}
        self.closed_to = cache(partial(closed_fields, self.tree))

    def bind(self, operation_name: str | None, sent: dict[str, Any], request_bytes: int) -> BoundOperation:
        """Refuses variables that do not fit, and an operation that would cost too much with them."""
        try:
            operation, coerce = self._operations[operation_name]
            variables = coerce(sent)
        except Exception:
            errors = Executor.build(self.schema, self.tree, None, None, sent, operation_name)
            if isinstance(errors, list):
                raise Rejected(errors) from None
            raise
        if self.tokens + request_bytes * self._most_uses > self._limits.tokens:  # No value is under a byte.
            self._check_values(variables)
        # Another operation of the document may have a variable of the same name, and of any type.
        given = variables.coerced.get
        sizes = (id(operation), *map(size_of, map(given, self._sizes)))
        objects = self._estimates.get(sizes) or self._estimate(operation, sizes)
        variant = (id(operation), *map(_condition, map(given, self._conditions)))
        return BoundOperation(self, operation, variables, variant, objects, request_bytes)

    def _estimate(self, operation: OperationDefinitionNode, sizes: tuple[int | None, ...]) -> int:
        named = dict(zip(self._sizes, sizes[1:], strict=True))
        objects = Estimate(self.schema, self.fragments, named, self._limits).enforce(operation) or 1
        if len(self._estimates) >= _CACHED_ESTIMATES:
            self._estimates.clear()
        self._estimates[sizes] = objects
        return objects

    def _check_values(self, variables: VariableValues) -> None:
        """A variable counts as if it were written out wherever it is used."""
        values = sum(
            self._variable_uses[name] * count_values(value, variables.sources[name].signature.type)
            for name, value in variables.coerced.items()
        )
        if self.tokens + values > self._limits.tokens:
            raise _too_many_tokens(self._limits)

    def shape(self, operation: OperationDefinitionNode, variables: Mapping[str, Any]) -> tuple[object, ...]:
        """Equal for two subscriptions that would render the same batch in the same way."""
        values = [(name, variables[name]) for name in self._shaping_variables if name in variables]
        return self.text, _name(operation), repr(values)


def _condition(value: object) -> bool | None:
    return value if isinstance(value, bool) else None


def _name(operation: OperationDefinitionNode) -> str | None:
    return operation.name.value if operation.name else None


def _too_many_tokens(limits: Limits) -> Fault:
    what = "The number of tokens in the document, with the values in its variables,"
    return Fault(FaultCode.LIMIT_EXCEEDED, limits.describe("tokens", what))


def parse(text: str, limits: Limits) -> tuple[DocumentNode, int]:
    """The tree, and the number of tokens."""
    source = Source(text)
    lexer = Lexer(source)
    first = lexer.token
    parser = Parser(source, max_tokens=limits.tokens, lexer=lexer)
    try:
        return parser.parse_document(), parser.token_count
    except RecursionError:  # The parser gives up at 200 levels, before the depth can be measured.
        raise Fault(FaultCode.LIMIT_EXCEEDED, limits.describe("depth", "The nesting")) from None
    except GraphQLError as error:
        if error.message.endswith("tokens. Parsing aborted."):
            raise _too_many_tokens(limits) from None
        raise Rejected([error]) from None
    finally:
        _unlink(first)


def _unlink(token: Token | None) -> None:
    """Tokens point at their neighbours both ways, and would lie in memory until the next full collection."""
    while token:
        following = token.next
        token.prev = token.next = None
        token = following


class Documents:
    """The documents used most recently, up to a number and a total footprint."""

    def __init__(self, schema: GraphQLSchema, limits: Limits) -> None:
        self._schema = schema
        self._limits = limits
        self._cached: OrderedDict[str, Document] = OrderedDict()

    async def get(self, text: str, time_slice: TimeSlice, watch_caller: Parking) -> Document:
        """Parsing may take seconds, so it runs in a thread, one document at a time for each tenant."""
        if text not in self._cached:
            async with time_slice.parsing(watch_caller):
                if text not in self._cached:
                    document = await asyncio.to_thread(Document, self._schema, text, self._limits)
                    # One caller's outsize document must not drive out everyone else's.
                    if document.footprint <= CACHED_BYTES // 8:
                        self._cached[text] = document
                        self._trim()
                    return document
        self._cached.move_to_end(text)
        return self._cached[text]

    async def compiled(
        self, bound: BoundOperation, time_slice: TimeSlice, watch_caller: Parking = unattended
    ) -> Compiled:
        """Compiles a new variant, in a thread like `get`."""
        document, variant = bound.document, bound.variant
        if variant not in document.variants:
            async with time_slice.parsing(watch_caller):
                if variant not in document.variants:
                    compiler = Compiler(self._schema, document.fragments, bound.variables, document.max_size)
                    compiled = await asyncio.to_thread(compiler.compile, bound.operation)
                    if document.compiled_size + compiled.size > document.max_size:
                        document.variants, document.compiled_size = {}, 0
                    document.variants[variant] = compiled
                    document.compiled_size += len(variant) + compiled.size
                    self._trim()
        return document.variants[variant]

    def _trim(self) -> None:
        sizes = [each.footprint + _COMPILED_BYTES * each.compiled_size for each in self._cached.values()]
        while sum(sizes) > CACHED_BYTES or len(sizes) > CACHED_DOCUMENTS:
            self._cached.popitem(last=False)
            del sizes[0]
