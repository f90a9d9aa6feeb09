"""Directives and the programme on SQLite."""

import time

from trimtab.state.database import Database
from trimtab.state.programme import ProgrammeMarks, ProgrammeStore

SCHEMA = """
CREATE TABLE IF NOT EXISTS directives (number INTEGER PRIMARY KEY, content BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS programme_terms (mark INTEGER PRIMARY KEY, content BLOB);
CREATE TABLE IF NOT EXISTS programme_plans (
    version INTEGER PRIMARY KEY, replaced REAL, content BLOB NOT NULL
);
"""
_MARKS = """SELECT (SELECT coalesce(max(number), 0) FROM directives),
    (SELECT coalesce(max(mark), 0) FROM programme_terms),
    (SELECT coalesce(max(version), 0) FROM programme_plans)"""


class SqliteProgramme(ProgrammeStore):
    def __init__(self, database: Database) -> None:
        self._database = database

    def marks(self) -> ProgrammeMarks:
        return ProgrammeMarks(*self._database.query(_MARKS)[0])

    def direct(self, number: int, content: bytes) -> bool:
        return self._added("directives", number, content)

    def changes(self, after: int, until: int) -> list[bytes]:
        query = "SELECT content FROM directives WHERE ? < number AND number <= ? ORDER BY number"
        return [content for (content,) in self._database.query(query, after, until)]

    def put(self, terms: bytes | None, after: int) -> bool:
        return self._added("programme_terms", after + 1, terms)

    def terms(self) -> tuple[int, bytes | None]:
        found = self._database.query("SELECT * FROM programme_terms ORDER BY mark DESC LIMIT 1")
        return found[0] if found else (0, None)

    def publish(self, version: int, plan: bytes) -> bool:
        with self._database.writing(durable=False) as connection:
            added = "INSERT OR IGNORE INTO programme_plans VALUES (?, NULL, ?)"
            if is_new := bool(connection.execute(added, (version, plan)).rowcount):
                replaced = "UPDATE programme_plans SET replaced = ? WHERE version = ?"
                connection.execute(replaced, (time.time(), version - 1))
        return is_new

    def plan(self, version: int) -> bytes | None:
        query = "SELECT content FROM programme_plans WHERE version = ?"
        found = self._database.query(query, version)
        return found[0][0] if found else None

    def expire(self, stored_before: float) -> None:
        old = "FROM programme_plans WHERE replaced < ?"
        if self._database.query(f"SELECT 1 {old} LIMIT 1", stored_before):
            with self._database.writing(durable=False) as connection:
                connection.execute(f"DELETE {old}", (stored_before,))

    def _added(self, table: str, key: int, content: bytes | None) -> bool:
        with self._database.writing() as connection:
            added = f"INSERT OR IGNORE INTO {table} VALUES (?, ?)"
            return bool(connection.execute(added, (key, content)).rowcount)
