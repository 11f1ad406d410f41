"""Running, reading and ranking drafts, for the scout and for MotionStoneSampler."""
