"""Generated clips whose true motion is known."""
