"""Old names, until their callers have moved."""

from .report import ALGReport

ALGFacts = ALGReport
