"""Delivers webhooks, while this gateway is the leader."""
