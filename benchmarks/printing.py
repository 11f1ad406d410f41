"""How every benchmark prints its results."""

from collections.abc import Callable, Iterable, Mapping, Sequence

AXES = ("object", "camera")


def print_table(title: str, header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """Columns two spaces apart, all but the first right-aligned. Floats get two decimals."""
    lines = [
        [f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row]
        for row in (header, *rows)
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print(f"\n{title}")
    for name, *cells in lines:
        aligned = map(str.rjust, cells, widths[1:])
        print("  ".join(["", name.ljust(widths[0]), *aligned]).rstrip(), flush=True)


def count_true(outcomes: Iterable[object]) -> str:
    """Such as "3 of 4, 75.0%". An outcome of None is not counted."""
    known = [bool(outcome) for outcome in outcomes if outcome is not None]
    return f"{sum(known)} of {len(known)}, {sum(known) / len(known):.1%}" if known else "-"


def run_parts(parts: Mapping[str, Callable[[], None]], names: Iterable[str]) -> None:
    """Run the named parts, each under a heading."""
    for name in names:
        print(f"\n{name}\n{'-' * len(name)}", flush=True)
        parts[name]()
