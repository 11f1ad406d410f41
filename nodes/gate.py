"""The gate node: measure several takes, and pass on the best."""

import json
from collections.abc import Sequence
from typing import TypeVar

import comfy.model_management
import comfy.utils
from comfy_api.latest import io
from torch import Tensor

from ..media.reports import versioned
from ..motion.frames import ClipError, with_times
from ..motion.gate import Judgement, best, judge
from ..motion.meter import measure_stream
from ..motion.scale import HIGHEST, LOWEST
from ..motion.target import Target
from .clip_input import batch_size_of, with_progress
from .inputs import KEEP_BEST, apply_on_fail, fps_input, mask_inputs, on_fail_input, validate_fps
from .status import node_ui

T = TypeVar("T")

_LIMIT_TOOLTIPS = {
    "min_object": "The least subject motion that passes. 1.5 passes any subject that moves, "
    "however little, and 1 passes a still one too.",
    "max_object": "The most subject motion that passes.",
    "min_camera": "The least camera motion that passes.",
    "max_camera": "The most camera motion that passes. 2.5 keeps out any move that can be seen.",
}


class MotionGate(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MotionGate",
            display_name="Keep the Take That Moves (Gate)",
            category="Unfreeze",
            description="Passes on the best of one or more takes, and says whether it is good: "
            "by default, its subject moves and it has no cut.",
            search_aliases=["reject frozen", "best of batch", "retry", "filter takes", "pick best"],
            is_input_list=True,
            # Not an output node: that would force its input to be sampled, even for a lazy retry.
            has_intermediate_output=True,
            inputs=[
                io.Image.Input("images", tooltip="One clip, a batch of clips, or a list of them."),
                fps_input(),
                io.Int.Input(
                    "clips",
                    default=1,
                    min=1,
                    max=4096,
                    optional=True,
                    tooltip="How many clips the frames hold. At 1, the batch_size upstream counts, "
                    "if it and the length are typed in.",
                ),
                *(
                    io.Float.Input(
                        name,
                        default=getattr(Target, name),
                        min=0.0,
                        max=HIGHEST,
                        step=0.1,
                        optional=True,
                        tooltip=f"{tooltip} Scores run from {LOWEST:g} to {HIGHEST:g}.",
                    )
                    for name, tooltip in _LIMIT_TOOLTIPS.items()
                ),
                on_fail_input(),
                *mask_inputs(),
            ],
            outputs=[
                io.Image.Output("images", tooltip="The best take's frames, untouched."),
                io.Boolean.Output("passed", tooltip="Whether that take meets the limits."),
                io.Int.Output("index", tooltip="Its place among the takes, from 0."),
                io.String.Output("report", tooltip="Each take's scores and reason, as JSON."),
            ],
        )

    @classmethod
    def validate_inputs(cls, fps: Sequence[float | None] = (None,)) -> bool | str:
        return validate_fps(fps[0])

    @classmethod
    def execute(
        cls,
        images: Sequence[Tensor],
        fps: Sequence[float],
        clips: Sequence[int] = (1,),
        on_fail: Sequence[str] = (KEEP_BEST,),
        subject_mask: Sequence[Tensor | None] = (None,),
        ignore_mask: Sequence[Tensor | None] = (None,),
        **limits: Sequence[float],
    ) -> io.NodeOutput:
        target = Target(**{name: _single_value(name, values) for name, values in limits.items()})
        bar = comfy.utils.ProgressBar(sum(map(len, images)))
        takes, rates, judgements, warning = [], [], [], None
        for item, frames in enumerate(images):
            given, rate = _broadcast(clips, item), _broadcast(fps, item)
            count = _clip_count(frames, given)
            if count != given:
                warning = f"These {len(frames)} frames are a batch of {count} clips, judged apart."
            masks = (
                _masks_per_clip(_broadcast(m, item), frames, count)
                for m in (subject_mask, ignore_mask)
            )
            for take, subject, ignore in zip(_split(frames, count), *masks, strict=True):
                takes.append(take)
                rates.append(rate)
                judgements.append(_judge_take(take, rate, subject, ignore, target, bar))
        if not any(take.motion for take in judgements):
            raise ClipError(
                f"{judgements[0].reason}." if judgements else "The list holds no clips."
            )

        index, choice = best(judgements), _single_value("on_fail", on_fail)
        passed = judgements[index].passed
        lines = [_describe_take(number, take) for number, take in enumerate(judgements)]
        notes = (note for take in judgements if take.motion for note in take.motion.notes)
        lines += dict.fromkeys(notes)  # once, where the takes share a mask
        lines.append(f"Scored at {', '.join(f'{rate:g}' for rate in dict.fromkeys(rates))} fps.")
        reason = "\n".join(filter(None, [warning, "No take passed.", *lines]))
        frames = apply_on_fail(takes[index], passed=passed, on_fail=choice, reason=reason)
        report = {
            "passed": passed,
            "index": index,
            "limits": vars(target),
            "warning": warning,
            "takes": [
                {"index": number, "fps": rate} | take.as_dict()
                for number, (take, rate) in enumerate(zip(judgements, rates, strict=True))
            ],
        }
        text = "\n".join(filter(None, [warning, _describe_outcome(index, passed, choice), *lines]))
        data = json.dumps(versioned(report), indent=2)
        return io.NodeOutput(frames, passed, index, data, ui=node_ui(text, report=data))


def _clip_count(frames: Tensor, given: int) -> int:
    """The graph's count where it has one. `given` is the `clips` input, whose default is 1."""
    known = batch_size_of(frames)
    if known and given not in (1, known):
        held = "one clip" if known == 1 else f"{known} clips"
        raise ClipError(
            f"clips is {given}, but by the batch_size and length upstream these {len(frames)} "
            f"frames are {held}. Set clips to {known}."
        )
    if given < 1 or len(frames) % given:
        raise ClipError(
            f"{len(frames)} frames do not divide into {given} clips of one length. "
            "Set clips to the batch_size that they were made with."
        )
    return known or given


def _split(frames: Tensor, clips: int) -> Sequence[Tensor]:
    return [frames] if clips == 1 else frames.tensor_split(clips)


def _judge_take(
    frames: Tensor,
    fps: float,
    subject: Tensor | None,
    ignore: Tensor | None,
    target: Target,
    bar: comfy.utils.ProgressBar,
) -> Judgement:
    """A take that cannot be measured, such as one of NaN, fails without stopping the others."""
    try:
        motion = measure_stream(
            with_progress(with_times(frames, fps), bar),
            subject_mask=subject,
            ignore_mask=ignore,
            device=comfy.model_management.get_torch_device(),
        )
    except ClipError as error:
        return Judgement.unmeasured(str(error))
    return judge(motion, target)


def _broadcast(values: Sequence[T], item: int) -> T:
    """ComfyUI's rule for lists of unequal length: a short one repeats its last value."""
    return values[min(item, len(values) - 1)]


def _single_value(name: str, values: Sequence[T]) -> T:
    if len(set(values)) != 1:
        raise ValueError(f"{name} is a list of {len(values)} values. Give one for all the takes.")
    return values[0]


def _masks_per_clip(mask: Tensor | None, frames: Tensor, clips: int) -> Sequence[Tensor | None]:
    """A mask with one frame for each of the batch's is split with it. Any other is shared."""
    if mask is not None and mask.ndim == 3 and len(mask) == len(frames):
        return _split(mask, clips)
    return [mask] * clips


def _describe_take(index: int, take: Judgement) -> str:
    line = f"Take {index} {'passes' if take.passed else 'fails'}: {take.reason}"
    if motion := take.motion:
        line += f" (object {motion.object_motion:.1f}, camera {motion.camera_motion:.1f})"
    return line


def _describe_outcome(index: int, passed: bool, on_fail: str) -> str:
    """Says nothing of what the job kept: a switch may use another take, even if this is cached."""
    if passed:
        return f"Take {index} is the best here."
    if on_fail == KEEP_BEST:
        return f"No take passes here. Take {index} is the nearest."
    return "No take passes here, so images is blocked."
