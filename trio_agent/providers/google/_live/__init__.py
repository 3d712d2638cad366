"""Gemini Live.

Its server answers by itself as soon as a turn ends, and nothing can be taken out of its history.
So the session's VAD marks the turns, each answer is held until the session asks for it, and a
history that no longer fits is replaced by opening a new connection.
"""
