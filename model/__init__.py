"""Frozen records, enums, errors and pure rules. Nothing here does I/O."""
