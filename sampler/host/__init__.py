"""Every use of a private part of ComfyUI, the host, in a file for each subject.

Sampling cannot do without `sampling`, `hooks`, `cfg`, `attention` and `conds`: there a missing part
is an error. Only reports need `graph` and `server`: there a missing part never stops a job.
"""
