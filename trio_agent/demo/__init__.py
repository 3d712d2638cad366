"""The caller of `trio-agent demo`, who puts the agent's turn taking through its paces."""
