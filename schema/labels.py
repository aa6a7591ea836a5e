"""Labels, and conditions on them."""

import strawberry

from muster.model import labels as model
from muster.schema.declarations import about, frozen, shows


@shows(model.Label, "A key with its one value.")
class Label:
    key: str = about("Such as `region`.")
    value: str = about("Such as `eu`. It may be empty.")


@strawberry.input(description="A key with its one value.")
class LabelInput:
    key: str = about("Such as `region`.")
    value: str = about("Such as `eu`. It may be empty.")

    def to_model(self) -> model.Label:
        return model.Label(self.key, self.value)


@strawberry.input(description="A label that must be there.")
class LabelMatchInput:
    key: str = about("Its key.")
    values: list[str] | None = about(
        "Any of these values; by default, any at all. An empty list matches nothing."
    )

    def to_model(self) -> model.LabelMatch:
        return model.LabelMatch(self.key, frozen(self.values))


def matches_in(given: list[LabelMatchInput] | None) -> tuple[model.LabelMatch, ...] | None:
    return tuple(match.to_model() for match in given) if given else None
