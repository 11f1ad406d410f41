"""FFmpeg's vid.stab, which the lock and the smoothing are compared with."""

from pathlib import Path

from . import files

# Its defaults leave out half of the picture, and all that is faint. This finds a pan better.
THOROUGH = "shakiness=10:mincontrast=0.1"


def stabilise(source: Path, *output_options: object, tripod: bool, thorough: bool = True) -> Path:
    """Both passes. It undoes shift and roll, and in neither mode a zoom."""
    result, mode = source.with_stem(f"vidstab {source.stem}"), f"tripod={int(tripod)}"
    detection = f"{mode}:{THOROUGH}" if thorough else mode
    start = ("-i", source.name, "-vf")
    files.ffmpeg(source.parent, *start, f"vidstabdetect={detection}", "-f", "null", "-")
    files.ffmpeg(source.parent, *start, f"vidstabtransform={mode}", *output_options, result.name)
    return result
