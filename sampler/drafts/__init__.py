"""Drafts are the first steps of several seeds. The scout and MotionStoneSampler choose by them."""

MAX_DRAFTS = 256
