"""Files in and out: video, pictures, tables and weights."""
