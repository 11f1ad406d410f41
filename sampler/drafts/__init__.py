"""Drafts are tries of several seeds: their first steps in the scout, and whole in the sampler."""

MAX_DRAFTS = 256
