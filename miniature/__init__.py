"""The bundled miniature image-to-video model."""
