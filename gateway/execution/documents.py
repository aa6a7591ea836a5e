"""Parses, validates and studies each distinct document once."""

import asyncio
from collections import Counter, OrderedDict
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple

from graphql import (
    ArgumentNode,
    DocumentNode,
    FieldNode,
    GraphQLError,
    GraphQLSchema,
    Lexer,
    Node,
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
from graphql.language import SKIP, VisitorAction
from graphql.language.parser import Parser

from muster.gateway.execution.closed_fields import closed_fields
from muster.gateway.execution.cost import Estimate, count_values
from muster.gateway.execution.metering import MeteredExecutor
from muster.gateway.execution.planner import Planner
from muster.gateway.execution.results import Rejected
from muster.model.errors import Fault, FaultCode
from muster.model.limits import Limits
from muster.model.records import ABSENT
from muster.schema.declaring import PERSONAL
from muster.schema.strawberry_adapter import metadata_of

_BYTES_PER_TOKEN = 400  # With its part of the syntax tree.
_CACHED_BYTES = 32 * 1024 * 1024
_CACHED_DOCUMENTS = 1_000  # Each takes some 10 KiB beyond its footprint, once it has been run.
_CACHED_VARIANTS = 8


class _Survey(Visitor):
    """Notes what a valid document asks for, in any of its operations and fragments."""

    def __init__(self, schema: GraphQLSchema, types: TypeInfo) -> None:
        super().__init__()
        self._schema = schema
        self._types = types
        self.reads_head = False
        self.reads_a_wait = False
        self.is_personal = False
        self.variant_variables: set[str] = set()
        """Those that decide an operation's cost, or which fields it selects."""
        self.shaping_variables: set[str] = set()

    def enter_variable_definition(self, _node: VariableDefinitionNode, *_: object) -> VisitorAction:
        return SKIP

    def enter_field(self, node: FieldNode, *_: object) -> None:
        at_root = self._types.get_parent_type() is self._schema.query_type
        if node.name.value == "asOf" or (at_root and node.name.value == "cursor"):
            self.reads_head = True
        if node.name.value == "waitingOn":
            self.reads_a_wait = True
        field = self._types.get_field_def()
        if field and PERSONAL.items() <= metadata_of(field).items():
            self.is_personal = True

    def enter_argument(self, node: ArgumentNode, *_: object) -> VisitorAction:
        if node.name.value in ("first", "if") and isinstance(node.value, VariableNode):
            self.variant_variables.add(node.value.name.value)
        at_stream = self._types.get_parent_type() is self._schema.subscription_type
        # A stream's own arguments say where it starts and what it lets through, not how a batch is shown.
        return SKIP if at_stream and self._types.get_directive() is None else None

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


class Variant(NamedTuple):
    """What holds for one operation under one set of values for its `first` arguments and its directives."""

    planner: Planner
    objects: int


class Document:
    def __init__(self, schema: GraphQLSchema, text: str, limits: Limits) -> None:
        self._schema = schema
        self._limits = limits
        self.text = text
        self.tree, self.tokens = _parse(text, limits)
        self.footprint = len(text) + _BYTES_PER_TOKEN * self.tokens
        """The memory that it takes."""
        count = _Count(limits)
        visit(self.tree, count)
        self.fields, self._variable_uses = count.fields, count.variable_uses
        if errors := validate(schema, self.tree):
            raise Rejected(errors)
        types = TypeInfo(schema)
        survey = _Survey(schema, types)
        visit(self.tree, TypeInfoVisitor(types, survey))
        self.reads_head = survey.reads_head
        self.reads_a_wait = survey.reads_a_wait
        self.is_personal = survey.is_personal
        self._variant_variables = sorted(survey.variant_variables)
        self._shaping_variables = sorted(survey.shaping_variables)
        self.executors: dict[str | None, MeteredExecutor] = {}
        """A blank one for each of its operations that has been run."""
        self._variants: dict[tuple[object, ...], Variant] = {}
        self._closed: dict[str, frozenset[int]] = {}

    def closed_to(self, kind_of_token: str | None) -> frozenset[int]:
        if kind_of_token is None:
            return frozenset()
        if kind_of_token not in self._closed:
            self._closed[kind_of_token] = closed_fields(self.tree, kind_of_token)
        return self._closed[kind_of_token]

    def admit(self, executor: Executor[Any], request_bytes: int) -> Variant:
        """Refuses an operation that would cost too much with its variables."""
        self._check_values(executor, request_bytes)
        variables = executor.variable_values.coerced
        key = (_name(executor.operation), *[variables.get(name, ABSENT) for name in self._variant_variables])
        variant = self._variants.get(key)
        if variant is None:
            estimate = Estimate(self._schema, executor.fragment_definitions, variables, self._limits)
            variant = Variant(Planner(self.fields), estimate.enforce(executor.operation))
            if len(self._variants) >= _CACHED_VARIANTS:
                self._variants.clear()
            self._variants[key] = variant
        return variant

    def _check_values(self, executor: Executor[Any], request_bytes: int) -> None:
        """A variable counts as if it were written out wherever it is used."""
        uses, variables = self._variable_uses, executor.variable_values
        if self.tokens + request_bytes * max(uses.values(), default=0) <= self._limits.tokens:
            return  # No value is shorter than a byte.
        values = sum(
            uses[name] * count_values(value, variables.sources[name].signature.type)
            for name, value in variables.coerced.items()
        )
        if self.tokens + values > self._limits.tokens:
            raise _too_many_tokens(self._limits)

    def shape(self, operation: OperationDefinitionNode, variables: Mapping[str, Any]) -> tuple[object, ...]:
        """Equal for two subscriptions that would show the same batch in the same way."""
        values = [(name, variables[name]) for name in self._shaping_variables if name in variables]
        return self.text, _name(operation), repr(values)


def _name(operation: OperationDefinitionNode) -> str | None:
    return operation.name.value if operation.name else None


def _too_many_tokens(limits: Limits) -> Fault:
    what = "The number of tokens in the document, with the values in its variables,"
    return Fault(FaultCode.LIMIT_EXCEEDED, limits.describe("tokens", what))


def _parse(text: str, limits: Limits) -> tuple[DocumentNode, int]:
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
        self._footprint = 0

    async def get(self, text: str, parsing: AbstractAsyncContextManager[None]) -> Document:
        """A new one may take seconds, so it is read in a thread, and in its tenant's turn at `parsing`."""
        if text not in self._cached:
            async with parsing:
                if text not in self._cached:
                    return self._keep(await asyncio.to_thread(Document, self._schema, text, self._limits))
        self._cached.move_to_end(text)
        return self._cached[text]

    def _keep(self, document: Document) -> Document:
        # One caller's outsize document must not drive out everyone else's.
        if document.text not in self._cached and document.footprint <= _CACHED_BYTES // 8:
            self._cached[document.text] = document
            self._footprint += document.footprint
        while self._footprint > _CACHED_BYTES or len(self._cached) > _CACHED_DOCUMENTS:
            self._footprint -= self._cached.popitem(last=False)[1].footprint
        return document
