"""A client for ComfyUI's HTTP API: find or start a server, fill in a workflow, and run it."""
