"""OpenAI's Realtime protocol, which serves both speech to speech and the TTS."""
