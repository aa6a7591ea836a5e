"""The types of schedules."""
