"""Whether asked intensities come out, on the miniature."""
