"""The use cases. Nothing here knows GraphQL or writes SQL."""
