"""What carries the routes: a Trio listener, or an ASGI server."""
