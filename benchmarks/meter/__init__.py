"""The meter against known motion."""
