"""Working a ComfyUI from outside: finding one, starting it, and queueing workflows."""
