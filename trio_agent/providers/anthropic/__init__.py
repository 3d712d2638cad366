"""Anthropic's Claude models, over its Messages API."""

from ._llm import AnthropicLLM

__all__ = ["AnthropicLLM"]
