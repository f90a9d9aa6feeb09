"""Does an exported agent answer over HTTP as it does in PyTorch? Use the fixture `stage`."""

import time
from itertools import count

import numpy as np

import trimtab
from trimtab.data.episodes.world import EMPTY_SLOT, NO_ITEM
from trimtab.formula import column_names, parse


class Stage:
    def __init__(self, server, client):
        self.server, self.client, self._numbers = server, client, count()

    def deploy(self, folder):
        """An agent's folder, as `trimtab agent train` writes it."""
        before = self.client.health().release
        trimtab.deploy(folder / "serve.toml", state=self.server.state, force=True)
        while (health := self.client.health()).release == before:
            assert "release" not in health.problems, health.problems
            time.sleep(0.02)

    def user(self, world, seen, row):
        """A new user, who has clicked the row's recent items."""
        user, now = f"user-{next(self._numbers)}", time.time()
        past = zip(seen.recent[row], seen.feedback[row].tolist(), strict=True)
        self.client.events(
            {
                "event_id": f"{user}-{age}",
                "type": "click",
                "user_id": user,
                "item_id": world.item_ids[code - 1],
                "value": value,
                "timestamp": now - 60 - age,
            }
            for age, (code, value) in enumerate(past)
            if code != NO_ITEM
        )
        return user

    def rank(self, world, seen, row, columns=None):
        """`columns` are the candidates' raw ones. An environment's features need none.

        The row's candidates must be distinct items.
        """
        offered, context = seen.offered[row], None
        if columns is None:
            columns = _named(world.item_features, seen.features[row, offered].T)
            context = _named(world.user_features, seen.user[row])
        columns = {"item_id": ids(world, seen.items[row, offered]), **columns}
        user = self.user(world, seen, row)
        return self.client.rank(user, columns, user_id=user, context=context)

    def assert_answers_as(self, agent, folder, seen):
        """Each row's page begins with the agent's best slate, in its order."""
        self.deploy(folder)
        world, slates = agent.world, agent.act(seen)
        for row, codes in enumerate(seen.shown(slates)):
            if (folder / "recall").is_dir():
                page = self.client.recommend(self.user(world, seen, row))
            else:
                page = self.rank(world, seen, row)
            wanted = ids(world, codes[slates[row] != EMPTY_SLOT])
            assert wanted
            assert page.items[: len(wanted)] == wanted


def ids(world, codes):
    return [world.item_ids[code - 1] for code in codes]


def _named(formulas, values):
    assert all([formula] == list(column_names(parse(formula))) for formula in formulas)
    return dict(zip(formulas, np.asarray(values).tolist(), strict=True))
