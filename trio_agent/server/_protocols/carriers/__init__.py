"""Phone carriers that stream a call over a WebSocket."""
