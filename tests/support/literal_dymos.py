"""DyMoS written out, with the whole bias matrix. It shares no code with the pack.

Self-attention is known by its module's name, and the first frame by the model's own positions.
"""

import re
from contextlib import ExitStack, contextmanager

import comfy.samplers
import torch
from comfy.ldm.lightricks.model import LTXVModel

SELF_ATTENTION = re.compile(
    r"blocks\.\d+\.(self_attn|attn)"  # Wan, H3
    r"|transformer_blocks\.\d+\.attn1"  # LTX
    r"|(double|single)_blocks\.\d+"  # HunyuanVideo
    r"|visual_transformer_blocks\.\d+\.self_attention"  # Kandinsky
)


def bias_matrix(first, exempt, gamma):
    """`first` marks the tokens that show the first frame, and `exempt` other unbiased queries."""
    return -gamma * ((~first & ~exempt)[:, None] & first[None, :])


def attention(q, k, v, heads, bias, mask=None, skip_reshape=False, **_):
    if not skip_reshape:
        q, k, v = (t.unflatten(-1, (heads, -1)).transpose(1, 2) for t in (q, k, v))
    logits = q @ k.transpose(-1, -2) / q.shape[-1] ** 0.5 + bias
    if mask is not None:
        logits += mask[:, None] if mask.ndim == 3 else mask
    return (logits.softmax(-1) @ v).transpose(1, 2).flatten(2)


def nobody(first):
    return torch.zeros_like(first)


def first_of(count, tokens):
    return torch.arange(tokens) < count


def patches(x):
    return (x.shape[-2] + 1) // 2 * ((x.shape[-1] + 1) // 2)


def video_alone(network, x, inputs):
    """Wan Fun Control's reference picture comes before the video, and is no frame of it."""
    extra = patches(x) * ("reference_latent" in inputs)
    reference = first_of(extra, extra + x.shape[2] * patches(x))
    return first_of(extra + patches(x), len(reference)) & ~reference, reference


def cogvideox(network, x, inputs):
    words, frames = inputs["context"].shape[1], -(-x.shape[2] // (network.patch_size_t or 1))
    text = first_of(words, words + frames * patches(x))
    return first_of(words + patches(x), len(text)) & ~text, text


def hunyuan(network, x, inputs):
    video = network.img_ids(x)[0, :, 0] == 0
    words = sum(inputs[k].shape[1] for k in ("context", "clip_fea") if inputs.get(k) is not None)
    picture = patches(inputs["ref_latent"]) if "ref_latent" in inputs else 0
    first = torch.cat([torch.zeros(words).bool(), torch.ones(picture).bool(), video])
    return first, nobody(first)


def ltx(network, x, inputs):
    """A guide that is dilated, or as long as the clip, is a control video and no start image."""
    video = x[0] if isinstance(x, list) else x
    _, positions, _ = LTXVModel._process_input(
        network, video, inputs.get("keyframe_idxs"), inputs.get("denoise_mask")
    )
    first = positions[0, 0, :, 0] == 0
    guides = [entry["pre_filter_count"] for entry in inputs.get("guide_attention_entries", [])]
    clip = start = video[0, 0].numel() - sum(guides)
    for count in guides:
        if count >= clip or start + count > len(first):
            first[start : start + count] = False
        start += count
    return first, ~first_of(clip, len(first))


def minimax_h3(network, x, inputs):
    layout = inputs["minimax_payload"]["layout"]
    pictures = torch.zeros(layout.seq_len).bool()
    pictures[layout.img_pos] = True
    times = layout.position_ids[:, 0]
    clip = torch.zeros_like(pictures)
    clip[layout.img_pos[layout.img_update]] = True
    return pictures & (times == times[clip].min()), ~clip


TOKENS = {
    "CogVideoXTransformer3DModel": cogvideox,
    "HunyuanVideo": hunyuan,
    "LTXVModel": ltx,
    "LTXAVModel": ltx,
    "MiniMaxH3Model": minimax_h3,
}


@contextmanager
def biased(network, gamma, opens_clip):
    """An attention override, good for as long as the hooks that tell it where it is."""
    kind, now = type(network).__name__, {"row": None}

    def on_pass(module, args, inputs):
        now["bias"] = bias_matrix(*TOKENS.get(kind, video_alone)(network, args[0], inputs), gamma)
        now["bias"] *= opens_clip(args[0], inputs)

    def override(plain, q, k, v, heads, **options):
        if now["row"] is None:
            return plain(q, k, v, heads, **options)
        # LTX passes a layer's queries in up to three parts, in order.
        rows = slice(now["row"], now["row"] + q.shape[-2])
        now["row"] = rows.stop
        return attention(q, k, v, heads, now["bias"][rows], **options)

    layers = [m for name, m in network.named_modules() if SELF_ATTENTION.fullmatch(name)]
    with ExitStack() as hooks:
        hooks.enter_context(network.register_forward_pre_hook(on_pass, with_kwargs=True))
        for layer in layers or network.blocks:  # CogVideoX's blocks attend once, themselves.
            hooks.enter_context(layer.register_forward_pre_hook(lambda *_: now.update(row=0)))
            hooks.enter_context(layer.register_forward_hook(lambda *_: now.update(row=None)))
        yield override


def with_literal_dymos(job, gamma, window, opens_clip=lambda x, inputs: True):
    """`window` lists the sigmas at which the positive gets a biased pass of its own.

    `opens_clip` says whether a pass, which may be of a part of the clip, starts at its first frame.
    """

    def passes(call):
        def one(conds, options):
            x, sigma = call["input"], call["sigma"]
            return comfy.samplers.calc_cond_batch(call["model"], conds, x, sigma, options)

        (positive, negative), options = call["conds"], call["model_options"]
        if not torch.isclose(window, call["sigma"][0]).any():
            return one([positive, negative], options)
        with biased(call["model"].diffusion_model, gamma, opens_clip) as override:
            inner = options["transformer_options"] | {"optimized_attention_override": override}
            cond, _ = one([positive, None], options | {"transformer_options": inner})
        return [cond, one([None, negative], options)[1]]

    model = job.model.clone()
    model.set_model_sampler_calc_cond_batch_function(passes)
    return job.but(model=model)
