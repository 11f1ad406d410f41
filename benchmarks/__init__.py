"""The measurements behind docs/evidence.md. Each benchmark's `run` takes its command's options."""
