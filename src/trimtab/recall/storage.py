"""A built recall as files: `recall.json`, and the Parquet tables that it names.

A table's name holds a hash of its content, and `recall.json` is replaced last, so a reader gets the
old build or the new one, never a mixture.
"""

import hashlib
import io
import os
import re
from pathlib import Path
from typing import Annotated, Any

import msgspec
import polars as pl

from trimtab.data.artefacts import read_json, to_json, write_files
from trimtab.data.config import Section, convert
from trimtab.data.shop import Catalogue
from trimtab.errors import InputError, located
from trimtab.recall.blend import Recall
from trimtab.recall.channel import Count
from trimtab.recall.settings import RecallSettings

FORMAT_VERSION = 1
MANIFEST = "recall.json"
_TABLE = r"^[\w.]+-[0-9a-f]{16}\.recall\.parquet$"
_TableName = Annotated[str, msgspec.Meta(pattern=_TABLE)]


class _Manifest(Section, frozen=True):
    format_version: int
    candidates: Count
    channels: dict[str, dict[str, Any]]
    catalogue: _TableName
    tables: dict[str, dict[str, _TableName]]


def save(recall: Recall, folder: str | os.PathLike[str]) -> None:
    folder, files = Path(folder), {}

    def stored(label: str, table: pl.DataFrame) -> str:
        table.write_parquet(buffer := io.BytesIO())
        name = _file_name(label, buffer.getvalue())
        files[name] = buffer.getvalue()
        return name

    manifest = _Manifest(
        FORMAT_VERSION,
        recall.candidates,
        {n: {"kind": p.kind, **msgspec.to_builtins(p.settings)} for n, p in recall.plans.items()},
        stored("catalogue", recall.catalogue.table),
        {
            name: {label: stored(f"{name}.{label}", table) for label, table in tables.items()}
            for name, tables in recall.tables.items()
        },
    )
    write_files(folder, files)
    write_files(folder, {MANIFEST: to_json(manifest)})
    for path in folder.iterdir():
        if re.match(_TABLE, path.name) and path.name not in files:
            path.unlink(missing_ok=True)


def load(folder: str | os.PathLike[str]) -> Recall:
    path = Path(folder, MANIFEST)
    while True:
        stored = read_json(path, FORMAT_VERSION)
        try:
            with located(str(path)):
                return _opened(convert(stored, _Manifest), path.parent)
        except InputError:
            if read_json(path, FORMAT_VERSION) == stored:  # else a new build came meanwhile
                raise


def _opened(manifest: _Manifest, folder: Path) -> Recall:
    def table(name: str) -> pl.DataFrame:
        try:
            content = (folder / name).read_bytes()
        except OSError as error:
            raise InputError(f"{name}: {error.strerror}") from None
        if name != _file_name(name.rpartition("-")[0], content):
            raise InputError(f"{name}: truncated or damaged. Build it again.")
        return pl.read_parquet(content)

    plans = RecallSettings(manifest.candidates, manifest.channels).plans()
    try:
        tables = {n: {k: table(file) for k, file in manifest.tables[n].items()} for n in plans}
        return Recall(Catalogue(table(manifest.catalogue)), plans, tables, manifest.candidates)
    except (KeyError, pl.exceptions.PolarsError) as error:
        raise InputError(f"its tables do not fit its channels ({error})") from None


def _file_name(label: str, content: bytes) -> str:
    return f"{label}-{hashlib.sha256(content).hexdigest()[:16]}.recall.parquet"
