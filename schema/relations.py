"""How a type follows a relation. This is all that the schema knows of `fleet`."""

import strawberry

from muster.fleet.relations import Relations

Info = strawberry.Info[Relations, None]
