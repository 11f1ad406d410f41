"""Real ComfyUI servers for tests, each in a folder of its own."""

from unfreeze.cli.server import start_server


def isolated_server(folder, *arguments):
    """A context manager for a server on the CPU that sees only `folder` (models/, input/, ...).

    It yields a `Server` with `.url`, `.process` and `.log()`.
    """
    return start_server(base_directory=folder, cpu=True, arguments=arguments)
