"""Low-pass filters on plain tensors."""
