"""The source of the files in workflows/."""
