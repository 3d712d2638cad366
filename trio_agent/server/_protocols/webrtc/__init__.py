"""Direct WebRTC. aiortc does ICE, DTLS and the data channel, on asyncio; audio is done on Trio.

Only `routes` and `ice` may be imported without the `webrtc` extra.
"""
