"""Runs GraphQL operations. All that reaches below the public APIs of Strawberry and uvicorn is here."""
