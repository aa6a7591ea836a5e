"""`muster query`: any query or mutation, once or live."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import aclosing
from typing import Annotated, Any

import graphql
import orjson
import typer

from muster.cli.calls import with_client
from muster.cli.inputs import Document, DocumentFile, read_document, read_variables
from muster.cli.options import LARGEST_INT, pair
from muster.cli.output import ignoring_broken_pipe, print_json, print_notice
from muster.cli.times import parse_seconds
from muster.client import connect
from muster.model.errors import MusterError
from muster.model.json_numbers import read_json

_TEXT_TYPES = ("String", "ID", "Cursor", "DateTime", "BigInt")
# Asked of every payload, so that a refusal is noticed whatever the document itself selects.
_REFUSAL = "musterQueryRefusal"


def query(
    document: Document = None,
    file: DocumentFile = None,
    var: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE", help="Set a variable. VALUE is JSON, unless its type is text or an enum."
        ),
    ] = None,
    variables: Annotated[
        str, typer.Option(metavar="JSON", help="An object of variables. --var overrides it.")
    ] = "{}",
    as_json: Annotated[bool, typer.Option("--json", help="Print on one line, for scripts.")] = False,
    live: Annotated[
        bool, typer.Option("--live", help="Print a query's answer again whenever it differs.")
    ] = False,
    interval_ms: Annotated[
        int | None,
        typer.Option(
            min=50, max=LARGEST_INT, help="With --live, the least time between answers.", show_default="250"
        ),
    ] = None,
    timeout: Annotated[
        int | None,
        typer.Option(
            parser=parse_seconds,
            metavar="DURATION",
            help="Give up if no answer has come by then.",
            show_default="never, since a document may ask to wait",
        ),
    ] = None,
) -> None:
    """Run a GraphQL query or mutation, and print its data as JSON.

    With --live, the document may also be `subscription { live { ... } }`.
    """
    if interval_ms is not None and not live:
        raise MusterError("--interval-ms is only for --live. Add that, or leave it out.")
    source = read_document(document, file)
    parsed = _parse(source)
    _check_subscription(_operation(parsed), live)
    values = read_variables(variables) | dict(_variable(each, parsed) for each in var or ())
    source = _asking_for_refusals(source, parsed)
    if live:
        with ignoring_broken_pipe():
            asyncio.run(_follow(_as_subscription(source, interval_ms), values, as_json))
        return
    data = with_client(lambda client: client.execute(source, values, timeout=timeout or math.inf))
    if _print_answer(data, as_json):
        raise typer.Exit(1)


def _print_answer(data: dict[str, Any], as_json: bool) -> list[str]:
    """Returns the refusals in the answer's payloads."""
    refusals = list(_take_refusals(data))
    print_json(data, one_line=as_json)
    for refusal in refusals:
        print_notice(f"error: {refusal}")
    return refusals


async def _follow(document: str, variables: dict[str, Any], as_json: bool) -> None:
    async with (
        connect() as client,
        aclosing(client.live(document, variables)) as answers,
    ):
        async for answer in answers:
            _print_answer(answer, as_json)


def _as_subscription(source: str, interval_ms: int | None) -> str:
    """Puts the query's selection inside `live`. Its name, variables and fragments stay as they are."""
    operation = _operation(_parse(source))
    if field := _live_field(operation):
        return source if interval_ms is None else _with_interval(source, field, interval_ms)
    if operation.operation is not graphql.OperationType.QUERY:
        raise MusterError("--live follows a query, and this is a mutation. Run it without --live.")
    whole, selection = operation.loc, operation.selection_set.loc
    assert whole
    assert selection
    name = operation.name.value if operation.name else ""
    declared = ", ".join(map(graphql.print_ast, operation.variable_definitions or ()))
    heading = f"{name} ({declared})" if declared else name
    live = "live" if interval_ms is None else f"live(intervalMs: {interval_ms})"
    body = source[selection.start : selection.end]
    return f"{source[: whole.start]} subscription {heading} {{ {live} {body} }} {source[whole.end :]}"


def _live_field(operation: graphql.OperationDefinitionNode) -> graphql.FieldNode | None:
    if operation.operation is not graphql.OperationType.SUBSCRIPTION:
        return None
    return next((field for field in _fields(operation.selection_set) if field.name.value == "live"), None)


def _check_subscription(operation: graphql.OperationDefinitionNode, live: bool) -> None:
    if operation.operation is graphql.OperationType.SUBSCRIPTION and not (live and _live_field(operation)):
        raise MusterError(
            "This command runs queries and mutations, and with --live the subscription `live`. "
            "Follow a stream with `muster watch`."
        )


def _with_interval(source: str, live: graphql.FieldNode, interval_ms: int) -> str:
    if live.arguments:
        raise MusterError("The document gives `live` its interval. Leave out --interval-ms.")
    assert live.name.loc
    return f"{source[: live.name.loc.end]}(intervalMs: {interval_ms}){source[live.name.loc.end :]}"


def _parse(source: str) -> graphql.DocumentNode:
    try:
        return graphql.parse(source)
    except graphql.GraphQLSyntaxError as error:
        line, column = error.source.get_location(error.positions[0])  # type: ignore[union-attr,index]
        raise MusterError(f"Line {line}, column {column}: {error.message}") from None
    except RecursionError:
        raise MusterError("The document is nested too deeply.") from None


def _operation(parsed: graphql.DocumentNode) -> graphql.OperationDefinitionNode:
    operation = graphql.get_operation_ast(parsed)
    if operation is None:
        raise MusterError("The document must hold exactly one query or mutation.")
    return operation


def _variable(assignment: str, parsed: graphql.DocumentNode) -> tuple[str, object]:
    name, text = pair("--var", assignment, "name", "value").values()
    declared = {each.variable.name.value: each.type for each in _operation(parsed).variable_definitions or ()}
    if name not in declared:
        raise MusterError(f"The document declares no ${name}. Declare it, or leave out that --var.")
    if graphql.print_ast(declared[name]).removesuffix("!") in _TEXT_TYPES:
        return name, text
    try:
        return name, read_json(text)
    except orjson.JSONDecodeError:
        return name, text  # Right for an enum. For other types the gateway says what it wanted.


def _asking_for_refusals(source: str, parsed: graphql.DocumentNode) -> str:
    """Adds `error` to the selection of each payload."""
    operation = _operation(parsed)
    live = _live_field(operation)
    roots = [(live and live.selection_set) or operation.selection_set] + [
        each.selection_set
        for each in parsed.definitions
        if isinstance(each, graphql.FragmentDefinitionNode)
        and each.type_condition.name.value in ("Query", "Mutation")
    ]
    is_mutation = operation.operation is graphql.OperationType.MUTATION
    ends = [
        field.selection_set.loc.end - 1
        for root in roots
        for field in _fields(root)
        if field.selection_set
        and field.selection_set.loc
        and (is_mutation or field.name.value == "authorizeBid")
    ]
    for end in sorted(ends, reverse=True):
        source = f"{source[:end]} {_REFUSAL}: error {{ code message }} {source[end:]}"
    return source


def _fields(selection_set: graphql.SelectionSetNode) -> Iterator[graphql.FieldNode]:
    for selection in selection_set.selections:
        if isinstance(selection, graphql.FieldNode):
            yield selection
        elif isinstance(selection, graphql.InlineFragmentNode):
            yield from _fields(selection.selection_set)


def _take_refusals(data: dict[str, Any]) -> Iterator[str]:
    """Yields the errors that `_asking_for_refusals` selected, and removes them from `data`."""
    for name, value in data.items():
        for payload in value if isinstance(value, list) else [value]:
            if isinstance(payload, dict) and (error := payload.pop(_REFUSAL, None)):
                yield f"{name}: {error['code']}: {error['message']}"
