"""The scout: start several seeds, and finish the one whose motion is nearest to the ask."""
