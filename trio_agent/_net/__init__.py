"""What the clients and the server share: WebSockets and TLS."""
