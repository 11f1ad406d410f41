"""Drafts are tries of several seeds: their first steps in the scout, and whole in the sampler."""

MAX_DRAFTS = 256
STRENGTH_STEP = 0.5  # the change in ALG's strength from one draft to the next
