"""The ComfyUI servers of a study, reached only once there is something to ask of them."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any

from ..client.errors import ServerLostError
from ..client.graph import Graph, of_class
from ..client.queue import Client
from ..client.server import start_server
from ..media.files import digest


class Servers(ExitStack):
    """With no `addresses`, one that is started when first needed and stopped on exit.

    `patience` is how many seconds to wait for a server to return once all are gone, and
    `retries` for how many a request is repeated before its server counts as gone.
    """

    def __init__(
        self, addresses: Sequence[str] = (), *, patience: float = 300, retries: float = 30
    ) -> None:
        super().__init__()
        self.given = {c.name: c for c in (Client(address, retries) for address in addresses)}
        self.patience = patience if addresses else 0

    @cached_property
    def clients(self) -> dict[str, Client]:
        if self.given:
            return self.given
        server = self.enter_context(start_server())
        return {"local CPU" if server.on_cpu else "local GPU": server.client()}

    def answering(self) -> Iterator[Client]:
        """Raises if there is none."""
        errors = []
        for client in self.clients.values():
            try:
                client.check()
            except ServerLostError as error:
                errors.append(error)
            else:
                yield client
        if len(errors) == len(self.clients):
            raise errors[0]


def adapter_names(graph: Graph) -> list[str]:
    """Those of the user's own files, which the bundled adapter is not."""
    nodes = of_class(graph, "MotionStoneAdapter").values()
    names = (str(node["inputs"].get("adapter_name")) for node in nodes)
    return [name for name in names if name.endswith(".safetensors")]


def adapter_checksum(client: Client, name: str) -> str | None:
    """From the file's header, which has a checksum of its weights. None if it has no such file."""
    try:
        return digest(client.get("view_metadata/motionstone", filename=name))
    except ServerLostError:
        client.check()
        return None


def describe(client: Client) -> str:
    """Its versions and hardware, and nothing that could name its owner."""

    def read(stats: Any) -> str:
        system, device = stats["system"], stats["devices"][0]
        name = device["name"].split(" : ")[0].removeprefix(f"{device['type']}:{device['index']} ")
        chip = "CPU" if name == "cpu" else f"{name} with {device['vram_total'] / 2**30:.0f} GB"
        return (
            f"ComfyUI {system['comfyui_version']}, Python {system['python_version'].split()[0]}, "
            f"torch {system['pytorch_version']}, {system['os']}, {chip}, "
            f"{system['ram_total'] / 2**30:.0f} GB of RAM"
        )

    try:
        return str(client.get("system_stats", read))
    except ServerLostError:  # a proxy may keep it private
        return "A server that does not give its versions"
