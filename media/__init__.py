"""Reading and writing files: video, audio, pictures, tables and weights."""
