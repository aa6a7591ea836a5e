"""Reads the body of a task or a message from the command line."""

import sys

import orjson

from muster.model.errors import MusterError
from muster.model.json_numbers import read_json

BODY_HELP = "JSON, or else text. - reads it from standard input."


def read_body(argument: str) -> object:
    try:
        text = sys.stdin.read() if argument == "-" else argument
    except (OSError, UnicodeError) as error:
        raise MusterError(f"Cannot read the body: {error}.") from None
    try:
        body = read_json(text)
    except orjson.JSONDecodeError as error:
        if text.lstrip().startswith(("{", "[")):
            raise MusterError(
                f"The body begins like JSON, but is not: {error}. Give such text as a JSON string."
            ) from None
        return text
    if body is None:
        raise MusterError("The body may not be null. Give another value, such as {}.")
    return body
