"""The GraphQL types. An output type only declares: its fields are read off a `model` record."""

# Strawberry declares an enum at first sight, with no description, so this must precede every type.
from muster.schema import enums as enums
