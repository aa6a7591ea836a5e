"""Which waiting call is woken by which change."""
