"""The fork server imports this, to do once what every gateway would do as it starts."""

import gc

from muster.gateway.execution.engine import served_schema
from muster.store.migrations.scripts import known_revisions

served_schema(worker_registry=True)
known_revisions()
gc.freeze()  # A collection in a fork would copy every page that it visits.
