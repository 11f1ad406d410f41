"""Every benchmark yields rows of named figures. This sums them up and prints them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

AXES = ("object", "camera")
TOTAL = "all"  # the name of a row that is printed last
STATISTICS: dict[str, Callable[[list[float]], Any]] = {
    "mean": np.mean,
    "median": np.nanmedian,
    "most": np.max,
    "p90": partial(np.nanpercentile, q=90),
}


class Row(NamedTuple):
    """Rows whose figures have the same names make a table, in which rows of one name are merged.

    Booleans are counted, and None is left out. Numbers are merged by the one of `STATISTICS` that
    begins their figure's name, as in "median wander".
    """

    name: str
    figures: Mapping[str, Any]
    case: str = ""  # if given, the row is also listed by itself, as that of this case


Rows = Iterator[Row]


def print_tables(title: str, rows: Iterable[Row]) -> None:
    print(f"\n{title}\n{'-' * len(title)}", flush=True)
    tables: dict[tuple[str, ...], dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in tqdm(rows, unit="row", leave=False):
        tables[tuple(row.figures)][row.name].append(row)
        if row.case:
            cells = (f"{name} {_text(value)}" for name, value in row.figures.items())
            tqdm.write(f"{row.case}, {row.name}: {', '.join(cells)}")
    if not tables:
        raise ValueError("None of the clips suits this benchmark. Give others.")

    for columns, groups in tables.items():
        lines = [["", *columns]]
        for name in sorted(groups, key=lambda name: name == TOTAL):
            lines.append([name, *(_merge(column, groups[name]) for column in columns)])
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        print()
        for name, *rest in lines:
            print(name.ljust(widths[0]), *map(str.rjust, rest, widths[1:]), sep="  ", flush=True)


def by_axis(name: str, values: Iterable[object]) -> dict[str, object]:
    """The figures "`name` object" and "`name` camera"."""
    return {f"{name} {axis}": value for axis, value in zip(AXES, values, strict=True)}


def _merge(figure: str, rows: Sequence[Row]) -> str:
    values = [row.figures[figure] for row in rows if row.figures[figure] is not None]
    if not values:
        return "-"
    if isinstance(values[0], bool | np.bool_):
        return f"{sum(values)} of {len(values)}, {np.mean(values):.1%}"
    return _text(values[0] if len(values) == 1 else STATISTICS[figure.split()[0]](values))


def _text(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float | np.floating) else str(value)
