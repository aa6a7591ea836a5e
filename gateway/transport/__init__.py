"""GraphQL over HTTP, Server-Sent Events and WebSocket: thin adapters over the one engine."""
