"""A task's choices: the only results with which it can be completed."""

import orjson

from muster.model.errors import invalid
from muster.model.limits import is_storable

MOST_CHOICES = 20
LONGEST_CHOICE = 100


def check_choices(choices: tuple[str, ...] | None) -> None:
    if choices is None:
        return
    if not 1 <= len(choices) <= MOST_CHOICES:
        raise invalid("choices", f"must be from 1 to {MOST_CHOICES}. Leave the field out to allow any result")
    for choice in choices:
        if not choice.strip():
            raise invalid("choices", "must not be blank")
        if len(choice) > LONGEST_CHOICE:
            raise invalid("choices", f"may each have at most {LONGEST_CHOICE} characters")
        if not is_storable(choice):
            raise invalid("choices", "must not contain NUL or an unpaired surrogate")
        # A button would not show the difference, and a command could not print it.
        if choice != choice.strip() or len(choice.splitlines()) > 1:
            raise invalid("choices", f"must each be one line with no space around it, unlike {_json(choice)}")
        if choices.count(choice) > 1:
            raise invalid("choices", f"must differ, but {_json(choice)} is repeated")


def check_chosen(choices: tuple[str, ...], result: object) -> None:
    if result not in choices:
        given = _json(result)
        excerpt = given if len(given) <= 2 * LONGEST_CHOICE else f"{given[:LONGEST_CHOICE]}..."
        listed = ", ".join(map(_json, choices))
        raise invalid("result", f"must be one of the task's choices ({listed}), not {excerpt}")


def _json(value: object) -> str:
    return orjson.dumps(value).decode()
