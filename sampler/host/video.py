"""What ComfyUI's VIDEO objects do not tell through their public methods."""

from comfy_api.latest import Input, InputImpl


def unedited_file(video: Input.Video) -> str | None:
    """The path of a video that is a whole file, with no trim or other edit. Else None."""
    if type(video) is not InputImpl.VideoFromFile:
        return None
    path = video.get_stream_source()
    # Edits are private attributes, so compare with the same file newly opened.
    is_unedited = isinstance(path, str) and vars(video) == vars(InputImpl.VideoFromFile(path))
    return path if is_unedited else None
