"""A model's folder: JSON, trees or a network, and the events behind its features."""

import hashlib
import io
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
import polars as pl

from trimtab.data.artefacts import read_json, to_json
from trimtab.data.columns import Columns
from trimtab.data.config import Section, convert
from trimtab.data.shop import Catalogue
from trimtab.errors import InputError, located
from trimtab.prediction.behaviour.features import Behaviour
from trimtab.prediction.behaviour.shelves import Shelves
from trimtab.prediction.behaviour.spec import BehaviourSpec
from trimtab.prediction.behaviour.trails import Actions
from trimtab.prediction.calibration import Correction
from trimtab.prediction.candidates import to_frame
from trimtab.prediction.networks import Network
from trimtab.prediction.past import from_frame
from trimtab.prediction.predictor import Layout, Predictor
from trimtab.prediction.predictors import Attention, Forest, Head, Learnt, Predictors

FILE_NAME = "model.json"
EVENTS_FILE, ACTIONS_FILE = "history.parquet", "actions.parquet"
PERSONAL_FILES = (EVENTS_FILE, ACTIONS_FILE)
"""Their rows have a `user_id`, and are erased with it."""
CATALOGUE_FILE, NETWORK_FILE = "catalogue.parquet", "network.onnx"
FORMAT_VERSION = 2
_UNCHECKED = "unchecked"
Source = str | os.PathLike[str]
T = TypeVar("T")


@dataclass(frozen=True)
class Model:
    settings: dict[str, Any]
    """The training file, less its tables: how to read candidates like those it was fitted on."""
    predictors: Predictors
    events: Columns
    """The increments that a `History` is built from."""
    behaviour: Behaviour | None = None
    actions: Actions | None = None


class _StoredHead(Section, frozen=True):
    layout: Layout
    scale: float
    ceiling: float | None
    is_logistic: bool | None = None
    """Format 1 left it to the trees to say."""
    correction: Correction = Correction()


class _StoredModel(Section, frozen=True):
    format_version: int
    settings: dict[str, Any]
    predictors: dict[Annotated[str, msgspec.Meta(pattern=r"^\w+(\.late)?$")], _StoredHead]
    sha256: dict[str, str]
    """Of the other files, so that parts of two runs are never used together."""
    activity_edges: list[list[float]] | None = None

    @property
    def files(self) -> list[str]:
        learnt = [NETWORK_FILE] if NETWORK_FILE in self.sha256 else map(_trees, self.predictors)
        behaviour = [CATALOGUE_FILE, ACTIONS_FILE] if self.activity_edges else []
        return [*learnt, EVENTS_FILE, *behaviour]


def model_files(model: Model, folder: str) -> dict[str, bytes]:
    """The folder's contents, for `write_files`."""
    learnt, heads, behaviour = model.predictors.learnt, model.predictors.heads, model.behaviour
    if isinstance(learnt, Attention):
        files, layouts = {NETWORK_FILE: learnt.content}, dict.fromkeys(heads, learnt.layout)
    else:
        assert isinstance(learnt, Forest)
        files = {_trees(n): p.booster.model_to_string().encode() for n, p in learnt.trees.items()}
        layouts = {name: predictor.layout for name, predictor in learnt.trees.items()}
    files[EVENTS_FILE] = parquet_bytes(to_frame(model.events))
    if behaviour and model.actions:
        files[CATALOGUE_FILE] = parquet_bytes(behaviour.shelves.catalogue.table)
        actions = model.actions.to_frame()
        files[ACTIONS_FILE] = parquet_bytes(actions.sort(actions.columns))
    stored = _StoredModel(
        FORMAT_VERSION,
        model.settings,
        {
            name: _StoredHead(layouts[name], h.scale, h.ceiling, h.is_logistic, h.correction)
            for name, h in heads.items()
        },
        {name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
        behaviour.edges.tolist() if behaviour else None,
    )
    files[FILE_NAME] = to_json(stored)
    return {f"{folder}/{name}": content for name, content in files.items()}


def parquet_bytes(frame: pl.DataFrame) -> bytes:
    frame.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def model_file(source: Source) -> Path:
    """From a model's folder, or the run that holds it."""
    places = Path(source, FILE_NAME), Path(source, "model", FILE_NAME)
    path = next((place for place in places if place.is_file()), None)
    if path is None:
        raise InputError(f"{source}: no model here. `trimtab train --out RUN` writes RUN/model.")
    return path


def load_model(source: Model | Source) -> Model:
    if isinstance(source, Model):
        return source
    behaviour = load_behaviour(source)
    actions = load_actions(source) if behaviour else None
    return Model(*load_predictors(source), load_increments(source), behaviour, actions)


def load_predictors(source: Source) -> tuple[dict[str, Any], Predictors]:
    """With the settings."""
    folder, stored = _opened(source)
    learnt: Learnt
    logistic = {name: bool(head.is_logistic) for name, head in stored.predictors.items()}
    if NETWORK_FILE in stored.files:
        content = _checked(folder, stored, NETWORK_FILE)
        with located(str(folder / NETWORK_FILE)):
            layout = next(iter(stored.predictors.values())).layout
            learnt = Attention(Network(content), layout, list(stored.predictors), content)
    else:
        import lightgbm  # slow to import

        learnt = forest = Forest({})
        for name, p in stored.predictors.items():
            text = _checked(folder, stored, _trees(name)).decode()
            booster = lightgbm.Booster(model_str=text)
            forest.trees[name] = Predictor(booster, p.layout, p.scale, p.ceiling)
            logistic[name] = "\nobjective=binary" in text
    heads = {
        n: Head(logistic[n], p.scale, p.ceiling, p.correction) for n, p in stored.predictors.items()
    }
    return stored.settings, Predictors(learnt, heads)


def load_behaviour(source: Source) -> Behaviour | None:
    _, stored = _opened(source)
    if not stored.activity_edges:
        return None
    with located(str(source)):
        spec = convert(stored.settings.get("behaviour"), BehaviourSpec)
    shelves = _table(source, CATALOGUE_FILE, lambda table: Shelves(Catalogue(table)))
    return Behaviour(spec, shelves, np.array(stored.activity_edges))


def load_increments(source: Source) -> Columns:
    return _table(source, EVENTS_FILE, from_frame)


def load_actions(source: Source) -> Actions:
    return _table(source, ACTIONS_FILE, Actions.from_frame)


def editable_copy(source: Source) -> dict[str, bytes]:
    """The model's files, with histories that can each be replaced in one step to erase a user."""
    folder, stored = _opened(source)
    files = {name: _checked(folder, stored, name) for name in stored.files}
    stored.sha256.update({name: _UNCHECKED for name in PERSONAL_FILES if name in files})
    return files | {FILE_NAME: to_json(stored)}


def _table(source: Source, name: str, read: Callable[[pl.DataFrame], T]) -> T:
    content = _checked(*_opened(source), name)
    try:
        return read(pl.read_parquet(content))
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{source}: {name} is damaged ({error})") from None


def _opened(source: Source) -> tuple[Path, _StoredModel]:
    path = model_file(source)
    content = read_json(path, FORMAT_VERSION)
    with located(str(path)):
        return path.parent, convert(content, _StoredModel)


def _checked(folder: Path, stored: _StoredModel, name: str) -> bytes:
    file = folder / name
    try:
        found = file.read_bytes()
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None
    if stored.sha256.get(name) not in (hashlib.sha256(found).hexdigest(), _UNCHECKED):
        raise InputError(f"{file}: damaged, or from another run than {FILE_NAME}")
    return found


def _trees(head: str) -> str:
    return f"{head}.txt"
