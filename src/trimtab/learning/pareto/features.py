"""From a log's columns to what the embeddings take, in training and in a policy alike.

Training sees the history of each user, item and category as it stood before each request. The
policy carries that history as it stood when learning ended, so that it needs no other source.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from trimtab.arrays import Floats, Mask
from trimtab.data import names
from trimtab.formula import Text, call
from trimtab.learning.pareto.lists import Rows
from trimtab.prediction.candidates import Candidates
from trimtab.prediction.history import History
from trimtab.ranking.networks import Input, Inputs

MAX_LABELS = 100_000
_LEAST_LABEL_ROWS = 5
_FORGOTTEN = 0.1
_MOST_DEVIATIONS = 6.0
_SUBJECTS = {"user": names.USER, "item": names.ITEM, "category": names.CATEGORY}


class Reader(nn.Module):
    """Takes the labels' codes, those with a history first, and then the numbers."""

    history: Tensor
    firsts: Tensor
    units: Tensor
    means: Tensor
    deviations: Tensor

    def __init__(self, vocabularies: list[int], tables: Sequence[Floats], seen: Floats) -> None:
        """`tables` hold the history by code. `seen` sets the scales: numbers, and then history."""
        super().__init__()
        self.vocabularies, self.subjects = vocabularies, len(tables)
        # asinh is a logarithm above a column's small values, and a straight line through zero.
        units = [np.quantile(np.abs(c[c != 0]), 0.1) if c.any() else 1.0 for c in seen.T]
        bent = np.arcsinh(seen / units)
        buffers = {
            "history": np.concatenate(tables),
            "units": np.maximum(units, 1e-30),
            "means": bent.mean(axis=0),
            "deviations": np.where(bent.std(axis=0) > 1e-5, bent.std(axis=0), np.inf),
        }
        for name, values in buffers.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32))
        self.register_buffer("firsts", torch.tensor(np.cumsum([0, *map(len, tables[:-1])])))

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        codes = inputs[:, : len(self.vocabularies)].long()
        history = self.history[codes[:, : self.subjects] + self.firsts].flatten(1)
        return codes, self.scaled(torch.cat([inputs[:, len(self.vocabularies) :], history], 1))

    def scaled(self, numbers: Tensor) -> Tensor:
        bent = torch.asinh((numbers / self.units).clamp(-1e15, 1e15))
        return ((bent - self.means) / self.deviations).clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)

    def forgetting(self, rows: Rows) -> Rows:
        """With some IDs unknown and without history, so that the models learn to rank those."""
        blank = rows.numbers.new_zeros(1, len(self.vocabularies) + self.plain_numbers)
        lost = (torch.rand(len(rows.codes), self.subjects) < _FORGOTTEN).to(blank.device)
        others = len(self.vocabularies) - self.subjects
        codes = rows.codes.masked_fill(nn.functional.pad(lost, (0, others)), 0)
        lost = lost.repeat_interleave(self.history.shape[1], 1)
        lost = nn.functional.pad(lost, (self.plain_numbers, 0))
        return replace(rows, codes=codes, numbers=torch.where(lost, self(blank)[1], rows.numbers))

    @property
    def plain_numbers(self) -> int:
        return len(self.units) - self.subjects * self.history.shape[1]


@dataclass(frozen=True)
class Features:
    inputs: Inputs
    reader: Reader
    codes: Tensor
    numbers: Tensor
    """For each row of the log, with the history before its request."""

    @classmethod
    def of(cls, log: Candidates, history: History, learnt: Mask) -> "Features":
        """Vocabularies and scales come from the rows `learnt`."""
        chosen = log.recipe.features
        subjects = {"user": chosen.user, "item": names.ITEM, "category": chosen.category}
        scopes = {scope: column for scope, column in subjects.items() if column}
        columns = [*scopes.values(), *(n for n in chosen.labels if n not in scopes.values())]
        known = [_vocabulary(log.columns.text(name)[learnt]) for name in columns]
        labels = [
            Input(log.recipe.column(name), labels=own)
            for name, own in zip(columns, known, strict=True)
        ]
        labels = [
            part.hidden() if name in (chosen.user, names.USER) else part
            for name, part in zip(columns, labels, strict=True)
        ]
        inputs = Inputs((*labels, *(i for n in chosen.numbers for i in _gapless(log, n, learnt))))
        codes, numbers = np.hsplit(inputs.per_row(log.batch), [len(labels)])

        tables, parts = [], [numbers]
        for at, scope in enumerate(scopes):
            table = _history(history, scope, _alone(scope, ("", *known[at])), np.inf)
            before = _history(history, scope, log.subjects, log.starts)
            unknown = (codes[:, at, None] == 0) | np.isnan(before)
            tables.append(table)
            parts.append(np.where(unknown, table[0], before).astype(np.float32))
        numbers = np.hstack(parts)
        reader = Reader([len(own) + 1 for own in known], tables, numbers[learnt].astype(float))
        return cls(inputs, reader, torch.tensor(codes).long(), reader.scaled(torch.tensor(numbers)))


def _vocabulary(text: Text) -> tuple[str, ...]:
    counts = np.bincount(text.codes)
    common = sorted(
        (-counts[c], text.labels[c]) for c in np.flatnonzero(counts >= _LEAST_LABEL_ROWS)
    )
    return tuple(label for _, label in common if label)[:MAX_LABELS]


def _gapless(log: Candidates, name: str, learnt: Mask) -> list[Input]:
    """A gap is filled with the median, and flagged if the log had gaps to learn from."""
    formula, values = log.recipe.column(name), log.columns.number(name)[learnt]
    given = values[~np.isnan(values)]
    filled = Input(call("coalesce", formula, float(np.median(given)) if len(given) else 0))
    return [filled, Input(call("missing", formula))] if len(given) < len(values) else [filled]


def _alone(scope: str, labels: Sequence[str]) -> dict[str, Text]:
    nothing = Text.of([""] * len(labels))
    return dict.fromkeys(_SUBJECTS.values(), nothing) | {_SUBJECTS[scope]: Text.of(labels)}


def _history(
    history: History, scope: str, subjects: dict[str, Text], before: Floats | float
) -> Floats:
    wanted = [f"{scope}_count", *(f"{scope}_{target}_rate" for target in history.targets)]
    starts = np.full(len(subjects[names.ITEM]), before)
    return np.column_stack(list(history.features(subjects, starts, wanted).values()))
