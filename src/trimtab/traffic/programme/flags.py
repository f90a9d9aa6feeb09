"""What operators can set on an item. A server's workers read this, so it imports nothing heavy."""

from typing import Literal

Action = Literal[
    "enrol", "remove", "suspend", "prioritise", "unenrol", "restore", "unsuspend", "deprioritise"
]
ENROLLED, REMOVED, SUSPENDED, PRIORITISED = 1, 2, 4, 8
EFFECTS: dict[Action, tuple[int, int]] = {
    "enrol": (ENROLLED, REMOVED),
    "remove": (REMOVED, ENROLLED),
    "suspend": (SUSPENDED, 0),
    "prioritise": (PRIORITISED, 0),
    "unenrol": (0, ENROLLED),
    "restore": (0, REMOVED),
    "unsuspend": (0, SUSPENDED),
    "deprioritise": (0, PRIORITISED),
}
"""The flags that each sets, and those that it clears."""
