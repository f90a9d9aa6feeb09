"""The trained whole: it builds a page from the top, and is what a policy holds."""

from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from trimtab.arrays import Floats, Ints
from trimtab.learning.pareto.agent import Agent
from trimtab.learning.pareto.features import Reader
from trimtab.learning.pareto.models import ListModel, ListModels

_DESCENT = 0.999
_ROWS_AT_ONCE = 4096


class Ranker(nn.Module):
    """Each place goes to the best Σ weight × rate, given the rows above it.

    The scores for the last of `places` also order all the rows that are left.
    """

    blend: Tensor

    def __init__(
        self, reader: Reader, models: ListModels, agent: Agent | None, blend: Tensor, places: int
    ) -> None:
        """`blend` is everyone's weights. With an agent, it is only the mean of the agent's."""
        super().__init__()
        self.reader, self.models, self.agent, self.places = reader, models, agent, places
        self.register_buffer("blend", blend)

    def forward(self, inputs: Tensor) -> Tensor:
        """One request's rows in, and for each its weights and then its rates out."""
        return self._pages(inputs[None], torch.ones_like(inputs[None, :, :1]), None)[0]

    @torch.no_grad()
    def outputs(self, inputs: np.ndarray, offsets: Ints, blend: Floats | None = None) -> Floats:
        """The same for many requests, and if asked with `blend` in place of its own weights."""
        sizes, like = np.diff(offsets), self.blend
        found = np.empty((len(inputs), 2 * len(like)))
        given = None if blend is None else like.new_tensor(blend)
        kinds = np.ceil(np.log2(sizes))  # requests of much the same size are padded to one
        for kind in np.unique(kinds):
            alike = np.flatnonzero(kinds == kind)
            places = np.arange(sizes[alike].max())
            step = max(_ROWS_AT_ONCE // len(places), 1)
            for requests in np.split(alike, range(step, len(alike), step)):
                real = places < sizes[requests, None]
                rows = offsets[requests, None] + places * real
                left = like.new_tensor(real[..., None])
                pages = self._pages(like.new_tensor(inputs[rows]), left, given)
                found[rows[real]] = pages.numpy(force=True)[real]
        return found

    def _pages(self, inputs: Tensor, left: Tensor, blend: Tensor | None) -> Tensor:
        """For [request, row, input]. `left` is 1 on the rows that have yet to be placed."""
        agent = self.agent if blend is None else None
        towers = cast(list[ListModel], list(self.models.towers))
        encoders = [tower.encoder for tower in towers] + ([agent.encoder] if agent else [])
        tokens = self.models.shared(*self.reader(inputs.flatten(0, 1)))
        rows = [encoder(tokens).unflatten(0, inputs.shape[:2]) for encoder in encoders]
        contexts = [torch.zeros_like(own[:, 0]) for own in rows]
        found, ceiling = torch.zeros_like(left), torch.full_like(left[:, :1], torch.inf)
        for place in range(1, self.places + 1):
            states = [
                torch.cat([own, context[:, None].expand_as(own)], -1)
                for own, context in zip(rows, contexts, strict=True)
            ]
            rates = torch.cat([t.log_rates(s) for t, s in zip(towers, states, strict=False)], -1)
            rates = rates.exp()
            if agent:
                weights = agent.weights(states[-1])
            else:
                weights = (self.blend if blend is None else blend).expand_as(rates)
            scores = left * (weights * rates).sum(-1, keepdim=True)
            best, winner = scores.max(1, keepdim=True)
            # A score must not pass one that was placed before it, or sorting would undo the page.
            ceiling = torch.minimum(best, _DESCENT * ceiling)
            values = torch.cat([weights, rates * (ceiling / best.clamp(min=1e-20))], -1)
            if place == self.places:
                break
            chosen = left * torch.zeros_like(left).scatter(1, winner, 1.0)
            found, left = found + chosen * values, left - chosen
            seen = [*rows[:-1], torch.cat([rows[-1], weights], -1)] if agent else rows
            contexts = [
                encoder.gru((chosen * own).sum(1), context)
                for encoder, own, context in zip(encoders, seen, contexts, strict=True)
            ]
        return found + left * values


def scores_of(outputs: Floats) -> Floats:
    weights, rates = np.hsplit(outputs, 2)
    return (weights * rates).sum(axis=1)
