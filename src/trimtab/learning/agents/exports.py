"""From an agent's network to what a server runs without PyTorch."""

from collections.abc import Mapping

import torch
from torch import nn

from trimtab.data import names
from trimtab.data.episodes import Observation, World
from trimtab.data.episodes.recent import item_column
from trimtab.formula import Column, Number, parse
from trimtab.learning.export import to_onnx
from trimtab.ranking.networks import Input, Inputs, PolicyNetwork
from trimtab.ranking.page import Page
from trimtab.ranking.policy import Policy, Variant


def ranking_policy(
    scorer: nn.Module,
    world: World,
    page: Page,
    outputs: Mapping[str, float],
    score: str | None = None,
    reads_recent: bool = True,
) -> Policy:
    """For `/v1/rank`. `scorer` maps an observation of one user to `[1, candidate, output]`.

    `outputs` names those columns, with their fallbacks. `score` is a formula over them, by default
    the first. The scorer gets the recent items, but no feedback.
    """
    ids = [names.ITEM, *(item_column(age + 1) for age in range(world.recent * reads_recent))]
    inputs = Inputs(
        (
            *(Input(parse(source)) for source in (*world.user_features, *world.item_features)),
            *(Input(Column(name), labels=world.item_ids) for name in ids),
        )
    )
    example = torch.ones(max(world.candidates, world.slots) + 2, len(inputs.parts))
    network = PolicyNetwork(to_onnx(_Rows(scorer, world), example), inputs, outputs, "list")
    terms = {"score": parse(score or next(iter(outputs)))}
    return Policy(terms, (Variant({"score": Number(1)}),), page, networks=(network,))


class _Rows(nn.Module):
    """Unpacks a request's rows of inputs into an observation."""

    def __init__(self, scorer: nn.Module, world: World) -> None:
        super().__init__()
        self.scorer, self.recent = scorer, world.recent
        self.user, self.item = len(world.user_features), len(world.item_features)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        codes = rows[:, self.user + self.item :].long()
        items, recent = codes[None, :, 0], codes[:1, 1:]
        if not recent.shape[1]:
            recent = codes.new_zeros(1, self.recent)
        features = rows[None, :, self.user : self.user + self.item]
        feedback = rows.new_zeros(1, self.recent)
        seen = Observation(rows[:1, : self.user], recent, feedback, items, features, items >= 0)
        return self.scorer(seen)[0]
