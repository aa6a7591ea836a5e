"""What workers stand for: the five kinds of subject, recipient sources and the definition catalogue.

`Recipient` and `RecipientSource` are public: implement the one and return the other to give Muster
a recipient directory of your own.
"""

from muster.model.subjects import Recipient
from muster.subjects.sources import RecipientSource

__all__ = ["Recipient", "RecipientSource"]
