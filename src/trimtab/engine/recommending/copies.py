"""Copies of built recalls beside the models of a state folder, for restarts and rollbacks."""

import hashlib
from pathlib import Path

from trimtab.engine.features.models import model_folder
from trimtab.recall import storage
from trimtab.recall.blend import Recall
from trimtab.state.folder import StateFolder


def keep_recall(state: Path, source: str) -> str:
    """The name of the copy, which depends on the content alone. Refuses one that is damaged."""
    recall = storage.load(source)
    manifest = Path(source, storage.MANIFEST).read_bytes()
    name = f"recall-{hashlib.sha256(manifest).hexdigest()[:16]}"
    folder = model_folder(StateFolder.created(state).path, name)
    if not (folder / storage.MANIFEST).is_file():
        storage.save(recall, folder)
    return name


def kept_recall(state: Path, name: str) -> Recall:
    return storage.load(model_folder(state, name))
