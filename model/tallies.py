"""What a change to all the records that match a filter came to."""

from muster.model.records import record


@record
class Tally:
    changed: int = 0
    skipped: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.changed + other.changed, self.skipped + other.skipped)
