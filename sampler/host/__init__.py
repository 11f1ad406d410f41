"""Every use of a private part of ComfyUI, the host, in a file for each subject.

Sampling cannot do without `sampling`, `hooks`, `cfg`, `attention` and `conds`: there a missing part
is an error. In `graph` and `server`, which only reports need, and in `memory`, a missing part never
stops a job.
"""
