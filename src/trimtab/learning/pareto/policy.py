"""A trained ranker as a policy, which runs without PyTorch."""

import torch

from trimtab.formula import Column
from trimtab.learning.export import to_onnx
from trimtab.learning.pareto.ranker import Ranker
from trimtab.learning.pareto.settings import Settings
from trimtab.ranking.networks import Inputs, PolicyNetwork
from trimtab.ranking.policy import Policy, Variant


def policy_of(ranker: Ranker, inputs: Inputs, settings: Settings, seed: int) -> Policy:
    """A term an objective. A row that the network cannot read scores as an average one."""
    weights = {name: f"pareto_{name}_weight" for name in settings.objectives}
    rates = {name: f"pareto_{name}_rate" for name in settings.objectives}
    fallbacks = dict(zip(weights.values(), ranker.blend.tolist(), strict=True))
    fallbacks |= dict.fromkeys(rates.values(), 1.0)
    content = to_onnx(ranker, torch.zeros(3, len(inputs.parts)))
    return Policy(
        {name: Column(column) for name, column in rates.items()},
        (Variant({name: Column(column) for name, column in weights.items()}),),
        settings.page,
        seed,
        columns=settings.data.columns,
        explode=tuple(settings.data.explode),
        networks=(PolicyNetwork(content, inputs, fallbacks, "list"),),
    )
