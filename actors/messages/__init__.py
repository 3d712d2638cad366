"""What actors say to each other. Every message is frozen."""
