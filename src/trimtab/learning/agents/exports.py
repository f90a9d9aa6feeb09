"""From an agent's network to what a server runs without PyTorch."""

from collections.abc import Mapping
from importlib.util import find_spec

import msgspec
import polars as pl
import torch
from torch import nn

from trimtab.data import names
from trimtab.data.episodes import Observation, World
from trimtab.data.episodes.recent import item_column
from trimtab.data.shop import Catalogue
from trimtab.data.vectors import Matrix
from trimtab.formula import Column, Number, parse
from trimtab.learning.export import to_onnx
from trimtab.ranking.networks import Input, Inputs, PolicyNetwork
from trimtab.ranking.page import Page
from trimtab.ranking.policy import Policy, Variant
from trimtab.recall.blend import Recall
from trimtab.recall.channel import Tables
from trimtab.recall.channels.agent import HEAD, ITEMS, NAME, AgentChannelSettings, Head
from trimtab.recall.index import EMBEDDINGS, VECTOR, embedding_table
from trimtab.recall.settings import Plan

MOST_SCANNED = 20_000
"""Items. More get a nearest-neighbour index, if Faiss is there."""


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


def recall_channel(
    state: nn.Module, world: World, choices: Tables, repeats: bool = True, best: int | None = None
) -> Recall:
    """For `/v1/recommend`. `state` maps `recent` and `feedback` to a vector, which picks among
    `choices`: a `vector_table`, or a tree. After its `best` items, the channel draws the rest."""
    example = torch.ones(1, world.recent)
    head = Head(
        to_onnx(state, example.long(), example), world.recent, world.feedback, repeats, best
    )
    items = pl.DataFrame({names.ITEM: world.item_ids})
    tables = {HEAD: pl.DataFrame([msgspec.structs.asdict(head)]), ITEMS: items, **choices}
    return Recall(Catalogue.of(items), {NAME: Plan(NAME, AgentChannelSettings())}, {NAME: tables})


def vector_table(vectors: Matrix) -> Tables:
    """A row for each item, from code 1."""
    is_indexed = len(vectors) > MOST_SCANNED and find_spec("faiss")
    return {
        EMBEDDINGS: embedding_table(vectors, 0) if is_indexed else pl.DataFrame({VECTOR: vectors})
    }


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
