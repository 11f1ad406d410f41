"""Training the miniature."""
