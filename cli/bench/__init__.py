"""`unfreeze bench`."""
