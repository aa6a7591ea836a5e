"""How the client and the gateway call out over HTTP: through which proxy, and trusting which CAs."""
