"""A training file's tables, read into outcomes and the inputs of a model."""

from dataclasses import dataclass

import numpy as np

from trimtab import progress
from trimtab.arrays import Floats, Mask
from trimtab.data import names
from trimtab.data.columns import Columns
from trimtab.data.log import LogReader, logged_positions
from trimtab.errors import InputError, located
from trimtab.evaluation.outcomes import LOGGED_POSITION, Outcomes
from trimtab.prediction.behaviour.features import Behaviour
from trimtab.prediction.behaviour.logged import actions_in, catalogue_of, listed_in
from trimtab.prediction.behaviour.shelves import Shelves
from trimtab.prediction.behaviour.trails import Actions, Trails
from trimtab.prediction.candidates import Candidates
from trimtab.prediction.history import History
from trimtab.prediction.increments import Counter
from trimtab.prediction.labels import Labelled, label
from trimtab.prediction.leaks import refuse_telling_features
from trimtab.prediction.past import increments_of
from trimtab.prediction.predictor import Observed
from trimtab.prediction.predictors import Inputs
from trimtab.prediction.recipe import Recipe
from trimtab.ranking.page import Page


class Settings(Recipe, frozen=True):
    """A training file."""

    page: Page = Page()


@dataclass(frozen=True)
class TrainingLog:
    log: Candidates
    labelled: Labelled
    inputs: Inputs
    past: Columns
    """The increments of its history."""
    behaviour: Behaviour | None
    actions: Actions | None

    @classmethod
    def read(cls, reader: LogReader, recipe: Settings, name: str) -> "TrainingLog":
        """For a completed recipe, from the file of this `name`."""
        log, targets, past = read_outcomes(reader, recipe)
        behaviour = actions = described = None
        with located(name), progress.step("Computing features"):
            refuse_telling_features(recipe, log.columns, targets)
            labelled = label(log, targets, reader.events, recipe.joined_columns(reader))
            if recipe.behaviour:
                items = reader.attributes.get(names.ITEM)
                shelves, listed = Shelves(catalogue_of(log, items)), listed_in(items, recipe)
                behaviour = Behaviour.unfitted(recipe.behaviour, shelves)
                actions = actions_in(reader, behaviour, log, targets, listed)
                described = log.described(behaviour, Trails(actions), listed)
            inputs = log.inputs(History(tuple(targets)).plus(past), described)
        return cls(log, labelled, inputs, past, behaviour, actions)


def read_outcomes(
    reader: LogReader, recipe: Settings
) -> tuple[Candidates, dict[str, Observed], Columns]:
    """A log, its targets' outcomes, and the increments of its history."""
    if names.TIMESTAMP not in reader:
        raise InputError(
            f"{reader.candidates.missing(names.TIMESTAMP)} Training needs it to tell the past from "
            'the future: map yours with columns = { timestamp = "…" } under [data].'
        )
    all_known = recipe.data.outcomes == "all"
    if not all_known and names.POSITION not in reader:
        raise InputError(
            f"{reader.candidates.name}: there is no column 'position' to tell which rows were "
            'shown. If every row\'s outcome is known, set outcomes = "all" under [data].'
        )
    log = Candidates.read(reader, recipe, with_outcomes=True)
    stored = log.batch.columns
    if not all_known:
        stored = stored.with_numbers(
            {LOGGED_POSITION: logged_positions(log.batch, reader.position)}
        )
    exposures = Outcomes(recipe.page, all_known).exposure(stored)
    shown = exposures > 0

    def values(source: str, rows: Mask) -> Floats:
        found, formula = np.full(len(rows), np.nan), recipe.data.formula(source, "targets")
        found[rows] = Outcomes(recipe.page, all_known=True).rates(stored[rows], formula)
        stored.require(~(found < 0), f"the outcome {source} is negative")
        return found

    targets = {}
    values(recipe.features.familiar or "0", shown)  # for its checks
    for name, target in recipe.full_targets.items():
        if target.given is None:
            targets[name] = Observed(values(target.outcome, shown), exposures)
        else:  # position has done its work once the condition holds
            happened = values(target.given, shown) > 0
            targets[name] = Observed(values(target.outcome, happened), np.ones(len(shown)))
    counter = Counter(recipe, recipe.joined_columns(reader))
    items = reader.attributes.get(names.ITEM)
    return log, targets, increments_of(log, exposures, counter, reader.events, items)
