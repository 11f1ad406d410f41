"""What ComfyUI's VIDEO objects do not tell through their public methods."""

from comfy_api.latest import Input, InputImpl


def is_plain_file(video: Input.Video) -> bool:
    """Whether a video is a file with no edit but a trim. Newer hosts can crop one too."""

    def other_edits(video: Input.Video) -> dict[str, object]:  # they are private attributes
        return {k: v for k, v in vars(video).items() if not k.endswith(("start_time", "duration"))}

    if type(video) is not InputImpl.VideoFromFile:
        return False
    return other_edits(video) == other_edits(InputImpl.VideoFromFile(video.get_stream_source()))


def unedited_file(video: Input.Video) -> str | None:
    """The path of a video that is a whole file, with no trim or other edit. Else None."""
    path = video.get_stream_source() if is_plain_file(video) else None
    return path if isinstance(path, str) and not any(video.get_active_trim_window()) else None
