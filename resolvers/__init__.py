"""The root fields. Each checks a scope, calls `fleet` and shapes the answer."""
