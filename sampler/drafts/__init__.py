"""Running, reading and ranking drafts: the first steps of several seeds."""
