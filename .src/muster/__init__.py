"""Muster: who can take work now, if not why not, and on which machine."""
