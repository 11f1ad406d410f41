"""`unfreeze train`."""
