"""Finding weights in ComfyUI's model folders. Adapters and estimators are in `motionstone`."""

from contextlib import suppress
from pathlib import Path

import folder_paths

from ..media.weights import kind_of

FOLDER = "motionstone"

# Adds to whatever extra_model_paths.yaml has named under the same key.
folder_paths.add_model_folder_path(FOLDER, str(Path(folder_paths.models_dir, FOLDER)))
with suppress(OSError):  # a read-only install
    Path(folder_paths.models_dir, FOLDER).mkdir(exist_ok=True)


def list_weights(kind: str) -> list[str]:
    """The files of one kind. Damaged files are listed too, so that choosing one gives the error."""
    return [name for name, path in _files().items() if kind_of(path) in (kind, None)]


def find_weights(name: str, folder: str = FOLDER) -> Path:
    """The file for a name from a workflow, which is untrusted: only listed files are found."""
    path = _files(folder).get(name.replace("\\", "/"))
    if path is None:
        raise FileNotFoundError(
            f"There is no safetensors file {name!r} in ComfyUI's models/{folder} folder. "
            "Put it there, then press R to refresh the list."
        )
    return path


def weights_fingerprint(name: str | None) -> str:
    """For `fingerprint_inputs`: it changes when the file is replaced under the same name.

    A wired name is None there, and may turn out to be any file, so then it covers them all.
    """
    stats = [
        path.stat()
        for listed, path in _files().items()
        if name is None or listed == name.replace("\\", "/")
    ]
    return str([(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats])


def _files(folder: str = FOLDER) -> dict[str, Path]:
    # Forward slashes on every system, so that a shared workflow finds a file in a subfolder.
    return {
        name.replace("\\", "/"): Path(found)
        for name in folder_paths.get_filename_list(folder)
        if name.lower().endswith(".safetensors")
        and (found := folder_paths.get_full_path(folder, name))
    }
