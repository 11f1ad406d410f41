from pathlib import Path

import folder_paths
import pytest

from unfreeze.media.weights import save_weights
from unfreeze.nodes.model_folder import FOLDER, find_weights, list_weights


def test_the_folder_is_among_comfyuis_models():
    assert str(Path(folder_paths.models_dir, "motionstone")) in folder_paths.get_folder_paths(
        FOLDER
    )


@pytest.fixture
def folder(tmp_path, monkeypatch):
    folder = tmp_path / FOLDER
    save_weights(folder / "wan" / "a.safetensors", {}, kind="adapter", version=1)
    save_weights(folder / "e.safetensors", {}, kind="estimator", version=1)
    save_weights(tmp_path / "outside.safetensors", {}, kind="adapter", version=1)
    (folder / "broken.safetensors").write_bytes(b"?")
    (folder / "pickled.pt").write_bytes(b"?")
    monkeypatch.setitem(folder_paths.folder_names_and_paths, FOLDER, ([str(folder)], set()))
    monkeypatch.setattr(folder_paths, "filename_list_cache", {})
    return folder


def test_each_kind_lists_its_own_files_and_damaged_ones(folder):
    assert list_weights("adapter") == ["broken.safetensors", "wan/a.safetensors"]
    assert list_weights("estimator") == ["broken.safetensors", "e.safetensors"]


def test_a_name_saved_on_windows_is_found(folder):
    assert find_weights("wan\\a.safetensors") == folder / "wan" / "a.safetensors"


def test_only_safetensors_inside_the_folder_are_found(folder):
    outside = folder.parent / "outside.safetensors"
    for name in ("pickled.pt", "../outside.safetensors", str(outside), "missing.safetensors"):
        with pytest.raises(FileNotFoundError, match="models/motionstone"):
            find_weights(name)
