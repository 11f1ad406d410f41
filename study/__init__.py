"""`unfreeze study`: run variants of a workflow on the same inputs and seeds, and compare them.

A *case* is a start image and a prompt, and an *arm* is a variant of the workflow. A *block* is one
case and seed, run in every arm, so arms are compared in pairs. A *job* is one arm of one block, and
its outcome is a *take*.
"""
