"""From a decision to the showing that the store keeps, and from showings back to columns."""

from collections.abc import Container, Iterable, Sequence
from hashlib import blake2b
from typing import Any

import numpy as np

from trimtab.data import names
from trimtab.data.cells import to_label
from trimtab.data.columns import Columns
from trimtab.formula import Fields, Text
from trimtab.state.records import Cell, Decision, Showing, Value

EXPOSURE = "trimtab_exposure"

Entry = tuple[Showing, int]
"""A page, and a place on it from 0."""


def showing_of(
    decision: Decision,
    exposure: Sequence[float],
    computed: Container[str],
    constants: Iterable[str],
    seen: tuple[str, str] | None,
) -> Showing:
    """All the page's plain columns are kept, as a later model may count by any of them."""
    rows, columns = decision.rows, {}
    sent: dict[str, Any] = decision.candidates  # lists, and arrays until they are logged
    for name, cells in sent.items():
        if name in computed:
            continue
        if type(cells) is np.ndarray and cells.ndim == 1 and cells.dtype.kind in "fiub":
            columns[name] = list(map(cells.item, rows))  # NumPy's scalars are slow to store
        elif (kept := _plain([cells[row] for row in rows])) is not None:
            columns[name] = kept
    for name in constants:
        if name in decision.constants:
            columns.setdefault(name, [decision.constants[name]] * len(rows))
    columns[EXPOSURE] = list(exposure[: len(rows)])
    scene = str(decision.constants.get(names.SCENE, ""))
    return Showing(decision.request_id, decision.user_id, decision.timestamp, scene, columns, seen)


def digest(record_id: str) -> str:
    """Tells a record again without naming it, since its user may be erased."""
    return blake2b(record_id.encode(errors="replace"), digest_size=8).hexdigest()


def columns_of(entries: Sequence[Entry], wanted: Fields) -> Columns:
    """A cell that is missing or unreadable is empty: the page has been served."""
    numbers = {n: np.array([*map(_number, _cells(entries, n))], float) for n in wanted.numbers}
    texts = {name: _text(name, _cells(entries, name)) for name in wanted.texts}
    return Columns(numbers, texts, np.arange(len(entries)))


def _plain(cells: list[Value]) -> list[Cell] | None:
    """Tags are joined. None for embeddings."""
    if list not in map(type, cells):
        return cells  # type: ignore[return-value]
    if any(isinstance(cell, list) and float in map(type, cell) for cell in cells):
        return None
    return [to_label(cell, "") if isinstance(cell, list) else cell for cell in cells]


def _cells(entries: Sequence[Entry], name: str) -> list[Cell]:
    if name in (names.USER, names.REQUEST, names.TIMESTAMP, names.SCENE):
        return [getattr(showing, name) for showing, _ in entries]
    if name == names.POSITION:
        return [place + 1 for _, place in entries]
    return [s.columns[name][place] if name in s.columns else None for s, place in entries]


def _number(cell: Cell) -> float:
    try:
        return float(cell)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return np.nan


def _text(name: str, cells: list[Cell]) -> Text:
    text = Text.of([cell if type(cell) is str else to_label(cell, name) for cell in cells])
    return text if name in names.IDS else text.relabel(lambda label: to_label(label, name))
