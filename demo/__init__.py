"""The scenes of `unfreeze demo`."""
