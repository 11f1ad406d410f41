"""The envelope of every JSON report that a node or a command gives."""

from collections.abc import Mapping
from typing import Any

# A report may gain keys within a version. Raise it when a key goes, or changes its meaning.
REPORT_VERSION = 1


def versioned(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {"version": REPORT_VERSION, **fields}
