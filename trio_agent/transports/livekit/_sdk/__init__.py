"""All that touches LiveKit's SDK. It runs on the asyncio loop, never on Trio's."""
