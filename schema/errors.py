"""The expected refusals, which a payload carries in `error`."""

import strawberry

from muster.model import errors
from muster.schema.declarations import about, shows
from muster.schema.scalars import BigInt


@strawberry.interface(description="An expected refusal.")
class Error:
    code: errors.ErrorCode = about("The kind of refusal.")
    message: str = about("The cause, for people to read.")


@shows(errors.Failure, "A refusal that its code and message describe in full.")
class Failure(Error):
    pass


@shows(errors.InvalidInput, "An input field has a value that cannot be used.")
class InvalidInput(Error):
    field: str = about("The name of the field at fault.")


@shows(errors.VersionConflict, "The worker was changed after the caller read it.")
class VersionConflict(Error):
    current_version: int = about("The worker's `recordVersion` now.")


@shows(errors.StaleFence, "A report with the same or a higher fence came first.")
class StaleFence(Error):
    current_fence: BigInt = about("The fence in force. The next report needs a higher one.")
