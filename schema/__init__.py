"""The GraphQL types. An output type only declares: its fields are read off a `model` record."""

from muster.schema.enums import describe_enums

# Strawberry declares an enum at first sight, with no description, so this must precede every type.
describe_enums()
