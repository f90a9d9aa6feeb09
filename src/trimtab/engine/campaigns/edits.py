"""Bookings and deletions as they reach the store: over no one else's edit, and on record."""

from hashlib import sha256

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from trimtab.engine import audit
from trimtab.engine.campaigns import stored
from trimtab.engine.campaigns.stored import Terms
from trimtab.errors import Stale, Unavailable
from trimtab.state.store import Store
from trimtab.traffic.campaign import MAX_CAMPAIGNS, Campaign

KIND = "campaign"
ABSENT, ANY = "", "*"
"""The version of a campaign that is not booked, and what every other matches."""


class Edit(Struct, frozen=True):
    """What undoing needs."""

    name: str
    before: Campaign | None
    version: str
    """After the edit."""


def version_of(campaign: Campaign | None) -> str:
    """Of its terms, so that an edit which was undone stands in no one's way."""
    if campaign is None:
        return ABSENT
    return sha256(msgspec.json.encode(campaign, enc_hook=float)).hexdigest()[:16]


def require_version(store: Store, name: str, expected: str | None) -> Campaign | None:
    """Returns the campaign as it is booked. None expects nothing."""
    booked = stored.booked(store).get(name)
    present = booked.campaign if booked else None
    if expected in (None, version_of(present)) or (expected == ANY and present):
        return present
    problem = "has been changed meanwhile" if present else "is no longer booked"
    problem = "is already booked" if expected == ABSENT else problem
    last = "".join(
        f". The last change was by {change.actor}: {change.summary}"
        for change in store.audit.changes(1, kind=KIND, subject=name)
    )
    raise Stale("version", f"the campaign '{name}' {problem}{last}")


def save(store: Store, name: str, terms: Terms | None, if_version: str | None) -> None:
    """No terms delete it."""
    after = terms.campaign if terms else None
    with store.together():
        if (before := require_version(store, name, if_version)) == after:
            return
        if terms is None:
            store.campaigns.unbook(name)
        elif not store.campaigns.book(name, stored.encoded(terms), MAX_CAMPAIGNS):
            raise Unavailable("other campaigns took the last places meanwhile")
        edit = Edit(name, before, version_of(after))
        audit.record(store, KIND, name, _summary(name, before, after), edit)


def _summary(name: str, before: Campaign | None, after: Campaign | None) -> str:
    if after is None:
        return f"Deleted the campaign '{name}'."
    new = _in_words(after)
    if before is None:
        period = f"from {new['start']} to {new['end']}"
        return f"Booked the campaign '{name}': {new['goal']} for {new['items']}, {period}."
    old = _in_words(before)
    changes = [f"{key} from {old[key]} to {new[key]}" for key in new if old[key] != new[key]]
    return f"Changed the campaign '{name}': {'; '.join(changes) or 'its wording'}."


def _in_words(campaign: Campaign) -> dict[str, str]:
    def spelt(value: object) -> str:
        text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
        return "none" if value is None else text if len(text) <= 200 else f"{text[:200]}…"

    words = {key: spelt(value) for key, value in asdict(campaign).items()}
    start, end = map(campaign.local, campaign.period)
    promise = campaign.goal.words
    return words | {"goal": promise[0].lower() + promise[1:], "start": start, "end": end}
