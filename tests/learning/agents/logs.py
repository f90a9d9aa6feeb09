"""Small logs whose best policy is known."""

import numpy as np
import polars as pl

START = 1_700_000_000


def events_of(items, rewards, **columns):
    """From `[user, step]` arrays, a minute apart. The reward is the column `value`."""
    users, steps = np.indices(items.shape)
    given = {"user_id": users, "timestamp": START + 60 * steps, "item_id": items, "value": rewards}
    return pl.DataFrame({name: np.ravel(values) for name, values in (given | columns).items()})


def two_tastes(users=300, steps=8, seed=0):
    """Half the users like the items below 8 and dislike the others, and half the reverse."""
    random = np.random.default_rng(seed)
    items = random.permuted(np.tile(np.arange(16), (users, 1)), axis=1)[:, :steps]
    return events_of(items, np.where(items // 8 == np.arange(users)[:, None] % 2, 1.0, -1.0))
