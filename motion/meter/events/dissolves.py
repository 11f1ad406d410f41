"""Find dissolves, in which one shot blends into another.

The colours of a blend run along the straight line between two unrelated pictures, and its detail
follows a parabola that dips to half at the middle. Motion does neither. A fade has a blank at one
end, and a change of light keeps the detail in place.
"""

from collections.abc import Iterator

import numpy as np

from .thumbnails import LEVEL, MAX_SPAN, Array, Thumbnails, matmul, mean_square_distances

MIN_STEPS = 3  # from the last frame of one shot to the first of the other
MIN_SPREAD = 8 * LEVEL  # of the middle 3/4 of a frame's tones; less is blank, but for a logo
NOISE_ENERGY = (LEVEL / 2) ** 2
MIN_DISTANCE = 30 * LEVEL  # RMS, between the two shots' layouts
MAX_DIP = 0.7  # the detail's energy at the middle, over its mean at the ends
MAX_PARABOLA_ERROR = 0.2  # RMS, relative
MAX_DETOUR = 0.06  # the layout's mean square distance from the line, over its squared length
MAX_MISFIT = 0.35  # those two, plus the correlation of the two shots' detail
DISTANCE_REWARD = 0.15  # in misfit, for each factor of e in the ends' squared distance


def find_dissolves(clip: Thumbnails) -> list[range]:
    """The blended frames of each dissolve. Of overlapping spans, the best fit is kept."""
    found: list[range] = []
    for _, first, last in sorted(_blends(clip)):
        if all(last <= other.start or first >= other.stop - 1 for other in found):
            found.append(range(first + 1, last))
    return found


def _blends(clip: Thumbnails) -> Iterator[tuple[float, int, int]]:
    """Each span that looks like a blend: its cost, and the pure frames at its ends."""
    products = matmul(clip.slopes, clip.slopes.T) / clip.slopes.shape[1]
    energy = products.diagonal() + NOISE_ENERGY
    layout = mean_square_distances(clip.layout)
    spread = (clip.tones[..., -2] - clip.tones[..., 1]).max(1)

    # The cheap tests run on all spans at once, and leave very few.
    firsts, lasts = np.triu_indices(len(clip), MIN_STEPS)
    correlations = products[firsts, lasts] / np.sqrt(energy[firsts] * energy[lasts])
    middles = energy[(firsts + lasts) // 2] + energy[(firsts + lasts + 1) // 2]
    possible = (
        (lasts - firsts <= MAX_SPAN)
        & (np.minimum(spread[firsts], spread[lasts]) > MIN_SPREAD)
        & (layout[firsts, lasts] > MIN_DISTANCE**2)
        & (correlations < MAX_MISFIT)
        & (middles < MAX_DIP * (energy[firsts] + energy[lasts]))
    )
    for index in np.flatnonzero(possible):
        first, last = int(firsts[index]), int(lasts[index])
        span = slice(first, last + 1)
        error = _parabola_error(energy[span], products[first, last])
        detour = _detour(layout[span, span])
        misfit = error + detour + correlations[index]
        if error < MAX_PARABOLA_ERROR and detour < MAX_DETOUR and misfit < MAX_MISFIT:
            # Of spans that fit about as well, the whole dissolve has the farthest ends.
            yield misfit - DISTANCE_REWARD * np.log(layout[first, last]), first, last


def _parabola_error(energy: Array, product: float) -> float:
    """Against the energy of a linear blend of the ends, whose detail has this mean `product`."""
    new = np.linspace(0, 1, len(energy))
    old = 1 - new
    expected = old**2 * energy[0] + new**2 * energy[-1] + 2 * old * new * product
    return float(np.sqrt(np.mean((energy / expected - 1)[1:-1] ** 2)))


def _detour(squares: Array) -> float:
    """From the frames' squared distances to each other, by Stewart's theorem."""
    new = np.linspace(0, 1, len(squares))
    old = 1 - new
    off_line = (old * squares[0] + new * squares[-1]) / squares[0, -1] - old * new
    return float(off_line[1:-1].mean())
