"""Same-seed comparisons on your own workflow."""
