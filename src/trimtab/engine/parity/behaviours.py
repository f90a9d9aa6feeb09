"""Users' trails again, by the training code on all the store's events."""

import polars as pl

from trimtab.data import names
from trimtab.data.table import Table
from trimtab.engine.features.definition import Definition
from trimtab.prediction.behaviour.logged import actions_of_events
from trimtab.prediction.behaviour.shelves import Listed
from trimtab.prediction.behaviour.trails import Actions, Trails
from trimtab.prediction.candidates import Candidates
from trimtab.prediction.model import load_actions


def trails_of(
    definition: Definition, events: pl.DataFrame, log: Candidates, listed: Listed
) -> Trails | None:
    """With the model's own. None if it reads no behaviour."""
    if definition.behaviour is None or definition.folder is None:
        return None
    parts = [load_actions(definition.folder)]
    if len(events):
        table = Table(events.drop(names.POSITION), "events")
        parts.append(actions_of_events(definition.behaviour, table, log, listed))
    return Trails(Actions.joined(parts))
