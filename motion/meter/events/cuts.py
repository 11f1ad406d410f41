"""Find hard cuts."""

from collections.abc import Sequence
from statistics import median_high

from ..pairs import Pair

# Values of `Pair.correlation`.
MAX_CUT_CORRELATION = 0.75
CUT_DIP = 0.2  # how far a cut lies under its neighbours; half as far for a new layout
# A pair under the first, among neighbours over the second, is a cut whatever the layout.
BROKEN_CORRELATION, CLEAN_CORRELATION = 0.6, 0.88
SWEEP_DIP = 0.15  # what sweeps past lies less far than this under the pair before or after

# Values of `Pair.layout_change`.
NEW_LAYOUT = 0.55  # another picture
NEW_LAYOUT_RATIO, CUT_LAYOUT_RATIO = 3, 4  # times the neighbours' median, and their largest
CUT_NEIGHBOURS = 2  # pairs to each side


def find_cuts(pairs: Sequence[Pair]) -> list[range]:
    """The indices of the pairs across each cut: one, or two where a frame blends both shots."""
    cuts, first = [], 0
    while first < len(pairs):
        count = next((count for count in (2, 1) if _is_cut(pairs, first, first + count)), 0)
        if count:
            cuts.append(range(first, first + count))
        first += count or 1
    return cuts


def _is_cut(pairs: Sequence[Pair], first: int, stop: int) -> bool:
    """A quick gesture lowers the correlation too, but gradually, and it keeps the layout."""
    inside = pairs[first:stop]
    around = [*pairs[max(0, first - CUT_NEIGHBOURS) : first], *pairs[stop : stop + CUT_NEIGHBOURS]]
    if stop > len(pairs) or not around or any(p.correlation >= MAX_CUT_CORRELATION for p in inside):
        return False
    layout, layouts = min(p.layout_change for p in inside), [p.layout_change for p in around]
    correlation, correlations = min(p.correlation for p in inside), [p.correlation for p in around]
    if layout > NEW_LAYOUT and layout > NEW_LAYOUT_RATIO * median_high(layouts):
        dips = correlation < median_high(correlations) - CUT_DIP / 2
        return inside[0].lost_picture and dips and not _sweeps_past(pairs, first, stop)
    layout_jumps = layout > CUT_LAYOUT_RATIO * max(layouts)
    clean_break = correlation < BROKEN_CORRELATION and min(correlations) > CLEAN_CORRELATION
    return correlation < min(correlations) - CUT_DIP and (layout_jumps or clean_break)


def _sweeps_past(pairs: Sequence[Pair], first: int, stop: int) -> bool:
    """Something large, such as a train, changes the layout too. But it leaves part of the picture
    as it was, and takes longer than one pair.
    """
    correlation = min(pair.correlation for pair in pairs[first:stop])
    beside = [*pairs[max(0, first - 1) : first], *pairs[stop : stop + 1]]
    goes_on = any(pair.correlation < correlation + SWEEP_DIP for pair in beside)
    return correlation > BROKEN_CORRELATION and goes_on
