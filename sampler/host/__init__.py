"""Every use of a private part of ComfyUI, the host, in a file for each subject.

Sampling cannot do without `sampling`, `hooks`, `cfg` and `conds`: a part that they miss is an
error. Only reports need `graph` and `server`, and a part that they miss never stops a job.
"""

# Old names, until their callers have moved.
from .hooks import ModelPass as Pass  # noqa: F401
from .hooks import on_pass, on_prediction, on_step, wrap_network  # noqa: F401
from .sampling import SamplerCall, wrap_sampler

for _old, _new in dict(
    first="positive_value",
    but="replace",
    own_options="temporary_options",
    sampler_from="resuming_sampler",
).items():
    setattr(SamplerCall, _old, getattr(SamplerCall, _new))
__all__ = ["SamplerCall", "wrap_sampler"]
