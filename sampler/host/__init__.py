"""Every use of a private part of ComfyUI, the host, in a file for each subject.

Sampling cannot do without `sampling`, `hooks`, `cfg` and `conds`: a part that they miss is an
error. Only reports need `graph` and `server`, and a part that they miss never stops a job.
"""
