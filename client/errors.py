"""The client's errors. Each message gives the cause and the remedy, but no password or token."""


class WorkflowError(ValueError):
    """A workflow that cannot be read, or has no input that takes the given value."""


class JobError(ValueError):
    """ComfyUI refused the job, or it failed or was cancelled there."""


class ServerLostError(ConnectionError):
    """The server is gone or has dropped the job. The job may work on another."""
