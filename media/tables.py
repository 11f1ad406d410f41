"""Read CSV in the dialects that spreadsheets save, and write CSV with no formula injection."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from .files import write_text
from .texts import read_text

_SEPARATORS = ",;\t|"
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


class Row(dict[str, str]):
    """Trimmed cells by column name. `where` is "FILE, line N", for messages.

    `others` holds the row's non-empty cells in columns that are neither required nor optional.
    """

    def __init__(self, cells: Mapping[str, str], where: str, others: Mapping[str, str]) -> None:
        super().__init__(cells)
        self.where, self.others = where, others


def read_table(
    path: str | Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, Sequence[str]] | None = None,
) -> list[Row]:
    """The rows below the header, which is the first line that names every required column.

    The separator is detected. Column names match in any order, case and spacing. Empty rows and
    repeated headers are skipped. Each row has every required and optional column, with "" for a
    missing cell. `aliases` maps a column's name to other titles that are accepted for it.
    """
    columns = [*required, *optional]
    aliases = aliases or {}
    column_of = {
        _normalise(title): name for name in columns for title in (name, *aliases.get(name, ()))
    }
    lines = io.StringIO(read_text(Path(path), '"CSV UTF-8"')).readlines()
    start, separator = _find_header(path, lines, required, column_of)
    records = _records(path, lines, start, separator)
    _, titles = next(records)
    header = [column_of.get(_normalise(title)) for title in titles]
    for name in columns:
        duplicates = [title for title, column in zip(titles, header, strict=True) if column == name]
        if len(duplicates) > 1:
            raise ValueError(
                f'{path} has two columns for the {name}: "{duplicates[0]}" and "{duplicates[1]}". '
                "Remove or rename one."
            )

    rows = []
    for where, cells in records:
        if not any(cells) or [*map(_normalise, cells)] == [*map(_normalise, titles)]:
            continue
        if any(cells[len(header) :]):
            raise ValueError(
                f"{where} has more cells than the header. "
                f"Put double quotes round any text that contains {separator!r}."
            )
        named = dict(zip(header, cells, strict=False))
        others = {
            title or f"column {number}": cell
            for number, (title, cell) in enumerate(zip(titles, cells, strict=False), 1)
            if cell and _normalise(title) not in column_of
        }
        rows.append(Row({name: named.get(name, "") for name in columns}, where, others))
    if not rows:
        raise ValueError(f"{path} has a header but no rows. Add at least one.")
    return rows


def _normalise(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()


def _find_header(
    path: str | Path, lines: Sequence[str], required: Sequence[str], column_of: Mapping[str, str]
) -> tuple[int, str]:
    """The header's line index and the separator."""
    for index, line in enumerate(lines):
        for separator in _SEPARATORS:
            named = {
                column_of.get(_normalise(cell.strip().strip('"'))) for cell in line.split(separator)
            }
            if named.issuperset(required):
                return index, separator
    raise ValueError(f"{path} has no header. Add a line with the columns {', '.join(required)}.")


def _records(
    path: str | Path, lines: Sequence[str], start: int, separator: str
) -> Iterator[tuple[str, list[str]]]:
    """Yield ("FILE, line N", trimmed cells) from line index `start` on."""
    # Strip spaces typed around a quoted cell, which the strict parser would reject.
    padded = rf'(?<![^{separator}\n]) *("[^"]*(?:""[^"]*)*") *(?![^{separator}\n])'
    text = re.sub(padded, r"\1", "".join(lines[start:]))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    where = f"{path}, line {start + 1}"
    try:
        for cells in reader:
            yield where, [cell.strip() for cell in cells]
            where = f"{path}, line {start + reader.line_num + 1}"
    except csv.Error as error:
        raise ValueError(
            f"{where} opens a quote that is not closed at the end of its cell. "
            'Put quotes round the whole cell, and write a quote inside it as "".'
        ) from error


def format_table(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    """CSV text. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_escape_formula, columns))
    writer.writerows([_escape_formula(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def _escape_formula(cell: object) -> object:
    if cell is None or isinstance(cell, int | float):
        return cell
    return f"'{cell}" if _FORMULA.match(str(cell)) else str(cell)


def write_table(
    path: str | Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]
) -> None:
    """Save `format_table`, with the byte-order mark that Excel needs to detect UTF-8."""
    write_text(Path(path), format_table(columns, rows), "utf-8-sig")
