"""The engine: actors that talk through channels, around pure state machines."""
