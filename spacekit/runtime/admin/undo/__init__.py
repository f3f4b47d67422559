"""Take back all that one run wrote or proposed, or that one action changed."""
