"""DyMoS's attention, with no tokens-by-tokens matrix.

    logit[i, j] -= gamma    where token j shows the first frame, and token i does not

The biased queries all share one row of bias, so they attend under a mask of that one row.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from ..families.tokens import FirstFrameTokens
from ..host.attention import AttentionCall

# Some backends repeat a mask's row for every query, so they get this many queries at a time.
MAX_QUERIES = 4096


def biased_attention(
    call: AttentionCall, tokens: FirstFrameTokens, gamma: float, first_query: int = 0
) -> Tensor:
    """The output of `call` with the bias. Its queries are the tokens from `first_query` on."""
    bias = (tokens.keys * -gamma).to(call.q)
    output = call.empty_output()
    for rows, is_biased in _runs(tokens.queries[first_query : first_query + call.query_count]):
        part = call.for_queries(rows)
        output[:, rows] = (part.with_bias(bias) if is_biased else part).run()
    return output


def _runs(flags: Tensor) -> Iterator[tuple[slice, bool]]:
    """The stretches of equal flags, each cut to at most `MAX_QUERIES`."""
    start = 0
    values, lengths = torch.unique_consecutive(flags, return_counts=True)
    for flag, length in zip(values.tolist(), lengths.tolist(), strict=True):
        stop = start + length
        for first in range(start, stop, MAX_QUERIES):
            yield slice(first, min(first + MAX_QUERIES, stop)), flag
        start = stop
