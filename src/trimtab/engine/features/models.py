"""Copies of models in a state folder, so that restarts and rollbacks do not need the originals."""

import hashlib
import os
from pathlib import Path

import polars as pl

from trimtab.data import names
from trimtab.data.artefacts import replacing, write_files
from trimtab.engine.features.definition import Definition
from trimtab.state.folder import StateFolder, StatePath

_FOLDER = "models"


def model_folder(state_folder: StatePath, name: str) -> Path:
    return Path(state_folder).expanduser() / _FOLDER / name


def keep_model(state_folder: StatePath, model_source: str | os.PathLike[str]) -> str:
    """The name of the copy, which depends on the model alone. Refuses one that cannot be served."""
    from trimtab.prediction.model import FILE_NAME, editable_copy, model_file

    Definition.of(Path(model_source))
    name = hashlib.sha256(model_file(model_source).read_bytes()).hexdigest()[:16]
    folder = model_folder(StateFolder.created(state_folder).path, name)
    if not (folder / FILE_NAME).is_file():  # an earlier copy may have had users erased from it
        files = editable_copy(model_source)
        last = {FILE_NAME: files.pop(FILE_NAME)}
        write_files(folder, files)
        write_files(folder, last)
    return name


def erase_from_models(state_folder: StatePath, user_id: str) -> None:
    """From their histories. Call it before `Store.erase`, which makes workers read them again."""
    from trimtab.prediction.model import PERSONAL_FILES

    models = model_folder(state_folder, "")
    for path in sorted(path for name in PERSONAL_FILES for path in models.glob(f"*/{name}")):
        increments = pl.read_parquet(path)
        if user_id in increments[names.USER]:
            with replacing(path) as draft:
                increments.filter(pl.col(names.USER) != user_id).write_parquet(draft)
