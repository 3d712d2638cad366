"""What speech-to-speech adapters share: turns, replies, and one connection after another."""
