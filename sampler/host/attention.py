"""The hook around the host's `optimized_attention`, and the layout of that function's arguments."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .hooks import ModelPass

_HOOK = "optimized_attention_override"
_POSITIONAL = ("q", "k", "v", "heads", "mask", "attn_precision", "skip_reshape")


@dataclass(frozen=True)
class AttentionCall:
    """One call of attention.

    q, k and v are (batch, tokens, heads * width), or with `skip_reshape` (batch, heads, tokens,
    width). The output is (batch, queries, heads * width): no supported model asks for another.
    """

    backend: Callable[..., Tensor]  # the host's own function
    override: Callable[..., Tensor] | None  # another node's, which decides whether to call that
    q: Tensor
    k: Tensor
    v: Tensor
    heads: int
    mask: Tensor | None  # added to the logits; its last two axes are (1 or queries, keys)
    options: dict[str, Any]

    @property
    def query_count(self) -> int:
        return self.q.shape[-2]

    @property
    def key_count(self) -> int:
        return self.k.shape[-2]

    def run(self) -> Tensor:
        attend = partial(self.override, self.backend) if self.override else self.backend
        return attend(self.q, self.k, self.v, self.heads, mask=self.mask, **self.options)

    def empty_output(self) -> Tensor:
        width = self.v.shape[-1] * (self.heads if self.v.ndim == 4 else 1)
        return self.v.new_empty(len(self.q), self.query_count, width)

    def for_queries(self, rows: slice) -> "AttentionCall":
        has_rows = self.mask is not None and self.mask.shape[-2] > 1
        mask = self.mask[..., rows, :] if self.mask is not None and has_rows else self.mask
        return replace(self, q=self.q[..., rows, :], mask=mask)

    def for_clips(self, clips: slice) -> "AttentionCall":
        """For a part of the batch."""
        mask = self.mask
        if mask is not None and mask.ndim > 2 and len(mask) > 1:
            mask = mask[clips]
        return replace(self, q=self.q[clips], k=self.k[clips], v=self.v[clips], mask=mask)

    def with_bias(self, bias: Tensor) -> "AttentionCall":
        """With a (keys,) bias added to the logits of every query."""
        if self.mask is None:
            mask = bias[None, None, None]
        elif self.mask.dtype == torch.bool:
            mask = bias.where(self.mask, -torch.inf)
        else:
            mask = self.mask + bias
        # As the host does for its own masks, which Sage attention can get wrong.
        options = self.options | {"low_precision_attention": False}
        # Given a mask, Flash attention runs PyTorch's too, but logs a failure at every call.
        backend = self.backend
        if backend.__name__ == "attention_flash":
            backend = sys.modules[backend.__module__].attention_pytorch
        return replace(self, backend=backend, mask=mask, options=options)


@contextmanager
def on_attention(
    model_pass: ModelPass, attend: Callable[[AttentionCall], Tensor]
) -> Iterator[None]:
    """In this pass, let `attend` answer every call of attention. It wraps any other override."""
    original = model_pass.transformer_options
    override = original.get(_HOOK)

    def wrapped(backend: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        options = dict(zip(_POSITIONAL, args, strict=False)) | kwargs
        q, k, v, heads, mask = (options.pop(name, None) for name in _POSITIONAL[:5])
        return attend(AttentionCall(backend, override, q, k, v, heads, mask, options))

    model_pass.transformer_options = original | {_HOOK: wrapped}
    try:
        yield
    finally:  # If `attend` refers to the pass, the cycle would keep its tensors on the GPU.
        model_pass.transformer_options = original


def uncompiled() -> AbstractContextManager[Any]:
    """Run compiled models eagerly. The host's compile node ignores changes to a pass's options."""
    set_stance = getattr(torch.compiler, "set_stance", nullcontext)  # from torch 2.6, as that node
    return set_stance("force_eager")
