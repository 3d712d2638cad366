"""Models that run on this machine, with no account and no network."""
