"""`trio-agent eval`: an LLM plays callers, and each call is checked. None of it is public."""
