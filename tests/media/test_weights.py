import os

import pytest
import torch
from safetensors.torch import save_file

from unfreeze.media.weights import WeightsError, kind_of, load_weights, save_weights

TENSORS = {
    "transposed": torch.arange(600.0).reshape(20, 30).T,
    "half": torch.ones(3, dtype=torch.bfloat16),
    "scalar": torch.tensor(7),
    "empty": torch.zeros(0, 2),
}


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "mine.safetensors"
    save_weights(path, TENSORS, kind="adapter", version=2, settings={"rank": 8})
    return path


def test_round_trip_from_an_older_version(path):
    weights = load_weights(path, kind="adapter", version=3)
    torch.testing.assert_close(weights.tensors, TENSORS, rtol=0, atol=0)
    assert (weights.settings, kind_of(path)) == ({"rank": 8}, "adapter")


def test_another_kind_or_a_newer_version_is_refused_by_name(path):
    with pytest.raises(WeightsError, match=r"mine\.safetensors is an Unfreeze adapter, not"):
        load_weights(path, kind="estimator", version=2)
    with pytest.raises(WeightsError, match=r"mine\.safetensors .* version 2.*Update"):
        load_weights(path, kind="adapter", version=1)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-9],
        lambda data: data[:-100] + b"\x55" + data[-99:],
        lambda data: data.replace(b"checksum", b"checksun"),
        lambda data: b"<html>Sign in to download</html>",
    ],
    ids=["empty", "cut short", "one byte", "header", "web page"],
)
def test_a_damaged_file_is_refused_by_name(path, damage):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(WeightsError, match=r"mine\.safetensors is damaged"):
        load_weights(path, kind="adapter", version=2)


def test_someone_elses_file_is_refused_by_name(path):
    save_file({"lora_up": torch.ones(2)}, path)
    assert kind_of(path) is None
    with pytest.raises(WeightsError, match=r"mine\.safetensors is not an Unfreeze adapter"):
        load_weights(path, kind="adapter", version=2)


def test_a_failed_write_keeps_the_old_file(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        save_weights(path, {"new": torch.ones(1)}, kind="adapter", version=2)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
