"""`unfreeze train`. The trainers are imported in `run`, so that --help does not load torch."""
