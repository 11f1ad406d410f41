"""Moved. This file goes once its last caller has followed."""

from ..vision.flow import raft_flow

__all__ = ["raft_flow"]
