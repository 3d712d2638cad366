"""Sentences, words and clean-up for speech."""
