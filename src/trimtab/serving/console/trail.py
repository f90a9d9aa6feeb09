"""The audit trail's page, and the Undo button wherever it is."""

from datetime import UTC, datetime

import polars as pl

from trimtab.engine.campaigns import edits, stored
from trimtab.serving.console.visits import Visit, action, page
from trimtab.serving.routes import Response

_PATH = "/console/audit"
_SHOWN, _MOST_DOWNLOADED = 50, 100_000


def show(visit: Visit) -> Response:
    kind, subject = (visit.form.text(name) or None for name in ("kind", "subject"))
    before = visit.call.count("before", 2**53)
    changes = visit.engine.store.audit.changes(_SHOWN + 1, before, kind, subject)
    older = changes[_SHOWN - 1].number if changes[_SHOWN:] else None
    return visit.render("audit.html", changes=changes[:_SHOWN], older=older)


def undo(visit: Visit) -> Response:
    form = visit.form
    back = form.text("back") or _PATH
    with form.checking("number"):
        entry = visit.engine.undo(form.whole("number", 1))
        if entry.kind == edits.KIND and entry.subject not in stored.booked(visit.engine.store):
            back = back if back.startswith(_PATH) else "/console/campaigns"  # its page is gone
        return visit.done(back, f"Undone. {entry.summary}")
    return visit.done(back, f"Nothing was undone. {form.errors['number']}", "bad")


def download(visit: Visit) -> Response:
    changes = visit.engine.store.audit.changes(_MOST_DOWNLOADED)
    texts = dict.fromkeys(("who", "via", "kind", "subject", "what"), pl.String())
    numbers = dict.fromkeys(("undoes", "undone_by"), pl.Int64())
    schema = pl.Schema({"number": pl.Int64(), "time": pl.String(), **texts, **numbers})
    rows = [
        (
            *(c.number, datetime.fromtimestamp(c.time, UTC).isoformat(timespec="seconds")),
            *(c.actor, c.via, c.kind, c.subject, c.summary, c.undoes, c.undone_by),
        )
        for c in changes
    ]
    return visit.download("audit.csv", pl.DataFrame(rows, schema, orient="row"))


PAGES = (page(_PATH, show), page(f"{_PATH}.csv", download), action("/console/undo", undo))
