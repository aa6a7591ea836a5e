"""The tail of the change log, and its readers."""
