"""Reaching a PostgreSQL: libpq reads its address, and asyncpg connects to whichever server takes writes."""
