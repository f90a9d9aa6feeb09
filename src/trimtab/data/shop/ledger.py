"""What each rule of cleaning did, as counts and in words."""

from collections.abc import Mapping

RULES = {
    "filtered": "Events that the filter left out",
    "repeats": "Events that repeat an earlier one, and count once",
    "returns": "Returns, which are left out and lower their order's net value",
    "bad_prices": "Events left out for a price of zero or less",
    "missing_users": "Events left out for having no user",
    "missing_times": "Events left out for having no timestamp",
    "unknown_items": "Events left out for an item that the catalogue lacks",
    "bots": "Users taken for bots, with more events than max_user_events",
    "bot_events": "Events of those bots, which are left out",
    "bad_item_prices": "Rows of the items table left out for a price of zero or less",
    "variant_items": "Items with several rows, which are taken for variants",
    "unpriced_items": "Items with no known price",
}


def notes_on(counts: Mapping[str, int]) -> list[str]:
    return [f"{words}: {counts[rule]:,}." for rule, words in RULES.items() if counts.get(rule)]
