"""Channels and final pages on the last period, which nothing that made them has seen."""

from dataclasses import replace

import msgspec
import numpy as np
import polars as pl

from trimtab.data import names
from trimtab.data.shop import Shop
from trimtab.evaluation.recall.cases import later_cases
from trimtab.evaluation.recall.pages import PageComparison, Shown, compare_pages
from trimtab.evaluation.recall.report import ChannelReport, channel_report
from trimtab.jobs.building.candidates import Past
from trimtab.jobs.building.settings import ShopFile
from trimtab.jobs.building.visits import ANCHOR_CODE
from trimtab.jobs.rank import rank
from trimtab.jobs.recall import BASELINES
from trimtab.prediction.model import Model
from trimtab.ranking.policy import Policy
from trimtab.recall.blend import Recall
from trimtab.recall.channel import Materials
from trimtab.recall.columns import FUSION
from trimtab.recall.settings import Plan

_BASELINES = {"popularity": "baseline_popular", "cosine": "baseline_cosine"}


def judge(
    shop: Shop,
    start: float,
    past: Past,
    recall: Recall,
    model: Model,
    policies: dict[str, Policy],
    file: ShopFile,
    seed: int,
) -> tuple[ChannelReport, PageComparison] | tuple[None, None]:
    """`recall`, `model` and `policies` know only the days before `start`. The last is final."""
    cases, slots = later_cases(shop, start, file.report.cases, seed), file.page.slots
    if not cases.queries:
        return None, None
    requests = pl.DataFrame(
        {
            names.USER: shop.users[cases.users].tolist(),
            names.TIMESTAMP: cases.times,
            ANCHOR_CODE: [query.anchor for query in cases.queries],
        }
    ).with_row_index(names.REQUEST)
    cases, pages = replace(cases, queries=past.queries(requests)), dict[str, Shown]()
    for name, baseline in _BASELINES.items():
        plans = {name: Plan.of(name, BASELINES[baseline] | {"quota": slots})}
        lists = past.found(Recall.build(Materials(shop.between(stop=start), seed), plans), requests)
        pages[name] = lists.query, lists.items

    policies = {"recall_alone": Policy.of(FUSION, file.page), **policies}
    read = [name for policy in policies.values() for name in policy.fields.names]
    scored = past.scored(model, past.candidates(recall, requests), read)
    key = [names.REQUEST, names.ITEM]
    for name, policy in policies.items():
        shown = rank(policy, scored)
        codes = shop.catalogue.codes(shown[names.ITEM])
        pages[name] = shown[names.REQUEST].cast(pl.Int64).to_numpy(), codes
    placed = scored.select(key).join(shown, on=key, how="left", maintain_order="left")
    scores = np.nan_to_num(-placed[names.POSITION].cast(pl.Float64).to_numpy(), nan=-np.inf)
    settings = msgspec.structs.replace(file.report, slots=slots)
    channels = channel_report(recall, cases, start, settings, lambda queries, lists: scores)
    return channels, compare_pages(pages, cases, shop.catalogue.price)
