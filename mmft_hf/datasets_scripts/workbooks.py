"""The sheets of an Excel or OpenDocument workbook, as rows."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from mmft_hf.datasets_scripts.records import MAX_TITLE_LINES, Record, as_text, check_header

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_sheets(path: Path, is_header: Callable[[list[str]], bool]) -> dict[str, list[Record]]:
    """The rows below the header of each visible sheet that holds anything, by the sheet's name."""
    try:
        with CalamineWorkbook.from_path(path) as book:
            worksheets = [it for it in book.sheets_metadata if it.typ == SheetTypeEnum.WorkSheet]
            names = [it.name for it in worksheets if it.visible == SheetVisibleEnum.Visible]
            grids = {name: _cells(book, name, can_merge=path.suffix.lower() != ".ods") for name in names}
    except CalamineError as error:
        raise ValueError(f"{path} is not a readable workbook ({error}). Save it as .xlsx or CSV.") from None
    return {name: list(_records(grid, f"{path}, sheet {name}", is_header)) for name, grid in grids.items() if grid}


def _cells(book: CalamineWorkbook, name: str, can_merge: bool) -> list[list[str]]:
    """As text. A cell that is merged down over several rows is in each of them."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=can_merge)
    grid = [list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if can_merge else []:
        for row in grid[top + 1 : bottom + 1]:
            if left < len(row) and any(row):
                row[left] = grid[top][left]
    return grid


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.strip()
    return cell.value if isinstance(cell, CellError) else as_text(cell)


def _records(grid: list[list[str]], place: str, is_header: Callable[[list[str]], bool]) -> Iterator[Record]:
    top = grid[:MAX_TITLE_LINES]
    header = next(filter(is_header, top), None) or max(top, key=lambda row: sum(map(bool, row)))
    above = grid.index(header)
    check_header(header, f"{place}, row {above + 1}")
    for number, row in itertools.islice(enumerate(grid, 1), above + 1, None):
        if any(row) and row != header:
            yield Record(f"{place}, row {number}", dict(zip(header, row, strict=True)))
