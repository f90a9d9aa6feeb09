"""What each rule of cleaning did, as counts and in words."""

from collections.abc import Mapping

RULES = {
    "filtered": "events were left out by the filter",
    "repeats": "events repeated an earlier one, and count once",
    "returns": "events were returns: they are left out, and lower their order's net value",
    "bad_prices": "events had a price of zero or less, and are left out",
    "missing_users": "events had no user, and are left out",
    "missing_times": "events had no timestamp, and are left out",
    "unknown_items": "events named an item that the catalogue lacks, and are left out",
    "bots": "users had more events than max_user_events, and are taken for bots",
    "bot_events": "events came from those bots, and are left out",
    "bad_item_prices": "rows of the items table had a price of zero or less, and are left out",
    "variant_items": "items have several rows, which are taken for variants",
    "unpriced_items": "items have no known price",
}


def notes_on(counts: Mapping[str, int]) -> list[str]:
    return [f"{counts[rule]:,} {words}." for rule, words in RULES.items() if counts.get(rule)]
