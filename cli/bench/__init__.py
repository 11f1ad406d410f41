"""`unfreeze bench`: the measurements behind the figures in the docs."""
