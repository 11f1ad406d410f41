"""What can go wrong with a job. A message names the cause and the remedy, and no secret."""


class WorkflowError(ValueError):
    """A workflow that cannot be read, or has no place for what it was given."""


class JobError(ValueError):
    """ComfyUI refused the job, or it failed or was cancelled there."""


class ServerLostError(ConnectionError):
    """The server is gone or has dropped the job. The job may work on another."""
