"""Building blocks for SQL that behaves the same on SQLite and PostgreSQL. Nothing here names a table."""
