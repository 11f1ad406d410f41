"""`unfreeze study`: same-seed comparisons on your own workflow."""
