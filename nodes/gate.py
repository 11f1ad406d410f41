"""The gate node: measure several takes, and pass on the best."""

import json
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import comfy.utils
from comfy_api.latest import io
from torch import Tensor

from ..media.reports import versioned
from ..motion.frames import ClipError
from ..motion.gate import Judgement, best, judge
from ..motion.scale import HIGHEST, LOWEST
from ..motion.target import Miss, Target
from .clip_input import batch_size_of, may_be_a_batch, measure_frames
from .inputs import KEEP_BEST, apply_on_fail, fps_input, mask_inputs, on_fail_input, validate_fps
from .status import node_ui

T = TypeVar("T")

_NO_REMEDY = "No limit lets a take with a cut, or an unreliable one, pass."
_LIMIT_TOOLTIPS = {
    "min_object": "The least subject motion that passes. 1.5 passes any subject that moves, "
    "however little, and 1 passes a still one too.",
    "max_object": "The most subject motion that passes.",
    "min_camera": "The least camera motion that passes.",
    "max_camera": "The most camera motion that passes. 2.5 keeps out any move that can be seen.",
}


class _GatedTake(NamedTuple):
    frames: Tensor
    fps: float
    judgement: Judgement


class MotionGate(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MotionGate",
            display_name="Keep the Take That Moves (Gate)",
            category="Unfreeze",
            description="Passes on the best of one or more takes, and says whether it is good: "
            "by default, its subject moves and it has no cut.",
            search_aliases=[
                "Unfreeze",
                "reject frozen",
                "best of batch",
                "retry",
                "filter takes",
                "pick best",
            ],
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
        choice = _single_value("on_fail", on_fail)
        bar = comfy.utils.ProgressBar(sum(map(len, images)))
        takes, warning = [], None
        for item, frames in enumerate(images):
            count, note = _count_clips(frames, _broadcast(clips, item))
            rate, warning = _broadcast(fps, item), note or warning
            masks = (
                _masks_per_clip(_broadcast(mask, item), frames, count)
                for mask in (subject_mask, ignore_mask)
            )
            for clip, subject, ignore in zip(_split(frames, count), *masks, strict=True):
                try:
                    judgement = judge(measure_frames(clip, rate, bar, subject, ignore), target)
                except ClipError as error:  # such as NaN in one take, which spares the others
                    judgement = Judgement(None, (Miss(str(error).rstrip(".")),))
                takes.append(_GatedTake(clip, rate, judgement))
        if not any(take.judgement.motion for take in takes):
            cause = takes[0].judgement.reason if takes else "The list holds no clips"
            raise ClipError(f"{cause}.")

        index = best([take.judgement for take in takes])
        passed, details = takes[index].judgement.passed, _describe_takes(takes, index)
        reason = "\n".join(filter(None, [warning, "No take passed.", details]))
        frames = apply_on_fail(takes[index].frames, passed=passed, on_fail=choice, reason=reason)
        report = {
            "passed": passed,
            "index": index,
            "limits": vars(target),
            "warning": warning,
            "takes": [
                {"index": number, "fps": take.fps} | take.judgement.as_dict()
                for number, take in enumerate(takes)
            ],
        }
        outcome = _describe_outcome(index, len(takes), passed, choice)
        text = "\n".join(filter(None, [warning, outcome, details]))
        data = json.dumps(versioned(report), indent=2)
        return io.NodeOutput(frames, passed, index, data, ui=node_ui(text, report=data))


def _count_clips(frames: Tensor, given: int) -> tuple[int, str | None]:
    """The graph's count where it has one, and a warning. `given` is `clips`, by default 1."""
    known, these = batch_size_of(frames), f"These {len(frames)} frames"
    if given == 1 and known and known > 1:
        return known, f"{these} are a batch of {known} clips, judged apart."
    if given == 1 and not known and may_be_a_batch():
        return 1, (
            f"{these} were judged as one take, since the gate cannot tell their batch size. "
            "If they hold several takes, set clips to that number."
        )
    if known and given != known:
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
    return given, None


def _split(frames: Tensor, clips: int) -> Sequence[Tensor]:
    return [frames] if clips == 1 else frames.tensor_split(clips)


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


def _describe_takes(takes: Sequence[_GatedTake], best_index: int) -> str:
    lines, notes = [], list[str]()
    for index, (_, _, judgement) in enumerate(takes):
        line = f"Take {index} {'passes' if judgement.passed else 'fails'}: {judgement.reason}"
        if motion := judgement.motion:
            line += f". Object {motion.object_motion:.1f}, camera {motion.camera_motion:.1f}"
            notes += motion.notes
        lines.append(f"{line}.")
    if remedies := [miss.remedy for miss in takes[best_index].judgement.misses]:
        advice = f"Or, to let take {best_index} pass, set {' and '.join(remedies)}."
        lines.append(f"Try another seed. {advice if all(remedies) else _NO_REMEDY}")
    rates = ", ".join(dict.fromkeys(f"{take.fps:g}" for take in takes))
    # Each note once, since takes can share a mask.
    return "\n".join([*lines, *dict.fromkeys(notes), f"Scored at {rates} fps."])


def _describe_outcome(index: int, count: int, passed: bool, on_fail: str) -> str:
    """Says nothing of what the job kept: a switch may use another take, even if this is cached."""
    if not passed and on_fail != KEEP_BEST:
        return "No take passes here, so images is blocked."
    if count == 1:
        return ""
    if passed:
        return f"Take {index} is the best here."
    return f"No take passes here. Take {index} is the nearest."
