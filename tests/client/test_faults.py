"""The client, through a faulty proxy in front of a real ComfyUI."""

import asyncio
import traceback
import uuid

import pytest
import requests
from faulty_proxy import answer, drop_socket, faulty_proxy, halve, hang_up, lose_reply, sign_in
from PIL import Image
from servers import shared_server

from unfreeze.client.errors import JobError, ServerLostError
from unfreeze.client.queue import Client
from unfreeze.client.workflow import with_inputs
from unfreeze.media.video import read_frames

OTHER_JSON = [[], {"message": "ok"}, {"name": 5, "prompt_id": "x"}, None]


@pytest.fixture
def proxy():
    with faulty_proxy(shared_server().url) as proxy:
        yield proxy


@pytest.fixture
def job(proxy, tmp_path):
    """Uploads a red picture, has it saved as a video, and fetches that over an older file."""
    Image.new("RGB", (32, 32), (200, 40, 40)).save(tmp_path / "red.png")
    (tmp_path / "out.mp4").write_text("old")
    saving = {"filename_prefix": uuid.uuid4().hex, "format": "auto", "codec": "auto"}
    graph = {
        "1": {"class_type": "LoadImage", "inputs": {}},
        "2": {"class_type": "RepeatImageBatch", "inputs": {"image": ["1", 0], "amount": 8}},
        "3": {"class_type": "CreateVideo", "inputs": {"images": ["2", 0], "fps": 8}},
        "4": {"class_type": "SaveVideo", "inputs": {"video": ["3", 0], **saving}},
    }

    def job(patience=30):
        client = Client(f"http://ann:s3cret%2F@{proxy.address}/?token=t0ken", patience)
        result = client.run(with_inputs(graph, image=client.upload(tmp_path / "red.png")))
        client.download(result.videos[0], tmp_path / "out.mp4")
        frames = [frame for _, frame in read_frames(tmp_path / "out.mp4")]
        assert len(frames) == 8
        assert (frames[-1][0, 0] * 255).tolist() == pytest.approx([200, 40, 40], abs=5)

    return job


@pytest.mark.parametrize("fault", [answer(502), hang_up, sign_in, halve, lose_reply])
def test_a_passing_fault_on_every_route_costs_nothing_and_queues_once(proxy, job, fault):
    for route in ("upload", "prompt", "history", "view"):
        proxy.fail(route, fault, times=1)
    start = len(shared_server().log())
    job()
    assert shared_server().log()[start:].count("got prompt") == 1


@pytest.mark.parametrize("fault", [drop_socket, answer(403), sign_in])
def test_without_a_socket_the_job_is_polled(proxy, job, fault):
    proxy.fail("ws", fault)
    job()


@pytest.mark.parametrize(
    ("route", "fault", "message"),
    [
        ("view", sign_in, "/view with a web page"),
        ("view", halve, "cut short"),
        ("view", answer(data={"error": "sign in"}), "is not a video"),
        ("view", answer(502), "502 Bad Gateway to /view"),
        ("history", hang_up, "No ComfyUI answers.*still running"),
        ("upload", answer(401), "401 Unauthorized.*password"),
        *((r, answer(data=j), "not as ComfyUI") for r in ("upload", "history") for j in OTHER_JSON),
        ("prompt", answer(data={"error": "quota"}), "not as ComfyUI"),
    ],
)
def test_a_lasting_fault_is_named_keeps_the_old_file_and_tells_no_secret(
    proxy, job, tmp_path, route, fault, message
):
    proxy.fail(route, fault)
    with pytest.raises(ServerLostError, match=message) as caught:
        job(patience=0)
    assert (tmp_path / "out.mp4").read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2
    told = "".join(traceback.format_exception(type(caught.value), caught.value, None))
    assert "s3cret" not in told
    assert "t0ken" not in told


def test_retries_are_bounded(proxy, job):
    proxy.fail("view", answer(503))
    with pytest.raises(ServerLostError):
        job(patience=1)
    assert 2 <= proxy.asked["GET", "view"] <= 3


def test_the_password_and_the_token_reach_every_route(proxy, job):
    job()
    assert proxy.logins == {("Basic YW5uOnMzY3JldC8=", "t0ken")}


def test_a_job_that_the_server_forgot_ends_the_wait(proxy, job, monkeypatch):
    monkeypatch.setattr("unfreeze.client.queue._POLL_SECONDS", 0.05)
    proxy.fail("history", answer(data={}))
    with pytest.raises(ServerLostError, match="no longer has the job"):
        job()


def test_a_video_deleted_on_the_server_is_named(proxy, job):
    proxy.fail("view", answer(404))
    with pytest.raises(JobError, match=r"output/\w+\.mp4 is gone"):
        job()


def test_it_works_inside_a_services_event_loop():
    async def ask():
        return Client(shared_server().url).node_schemas(["KSampler", "No/Such Node?"])

    expected = requests.get(f"{shared_server().url}/object_info/KSampler", timeout=60).json()
    assert asyncio.run(ask()) == expected


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("127.0.0.1:8188", "http://127.0.0.1:8188"),
        (" https://ann:p@ss@gpu.example/comfy/?token=x ", "https://gpu.example/comfy"),
        ("ann:pass@[::1]:8188/#tab", "http://[::1]:8188"),
    ],
)
def test_an_address_is_shown_without_its_secrets(address, shown):
    assert Client(address).url == shown


@pytest.mark.parametrize("password", ["s3cret/x", "12/s3cret", "1?s3cret", "1#s3cret"])
def test_an_address_that_cannot_be_parsed_is_not_repeated(password):
    with pytest.raises(ValueError, match="%2F") as caught:
        Client(f"http://ann:{password}@gpu.example")
    assert "s3cret" not in str(caught.value)
