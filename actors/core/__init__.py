"""What every actor stands on: channels, mailboxes, clocks, and retries."""
