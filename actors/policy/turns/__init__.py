"""The turn detector's decisions."""
