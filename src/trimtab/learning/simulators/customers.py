"""GAN-SD, which generates customers (Shi et al., "Virtual-Taobao", 2019).

Its generator maximises E[D(G(z))] + α·H(p̂) − β·KL(p̂‖p), for the generated and the real shares of
customer types. A *type* is a label of a text, or one of eight ranges of a number.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, one_hot

from trimtab.learning.layers import mlp
from trimtab.learning.simulators.feature_sources import labelled_by

_RANGES = 8
_NOISE = 16
_TEMPERATURE = 0.5
_TINY = 1e-9


def distribution_terms(generated: Tensor, real: Tensor, entropy: float, kl: float) -> Tensor:
    """α·H(p̂) − β·KL(p̂‖p), summed over the attributes. Both are `[attribute, type]`."""
    own, other = (generated + _TINY).log(), (real + _TINY).log()
    return -(generated * (entropy * own + kl * (own - other))).sum()


class Customers(nn.Module):
    edges: Tensor
    """`[attribute, edge]`, of a number's ranges."""
    shares: Tensor
    """`[attribute, type]`, in the log."""
    profiles: Tensor
    """`[attribute, type, feature]`: the mean, in the log, of the attribute's own features."""

    def __init__(self, features: Sequence[str], hidden: int) -> None:
        super().__init__()
        attributes = defaultdict(list)
        for at, feature in enumerate(features):
            attributes[labelled_by(feature) or at].append(at)
        self._attributes = [(isinstance(key, int), places) for key, places in attributes.items()]
        shape = len(attributes), max(_RANGES, *(len(p) + 1 for p in attributes.values()))
        self.generator = mlp([_NOISE, hidden, hidden, shape[0] * shape[1]])
        self.discriminator = mlp([shape[0] * shape[1], hidden, hidden, 1])
        self.register_buffer("edges", torch.zeros(shape[0], _RANGES - 1))
        self.register_buffer("shares", torch.zeros(shape))
        self.register_buffer("profiles", torch.zeros(*shape, len(features)))

    def survey(self, customers: Tensor) -> None:
        for at, (is_number, places) in enumerate(self._attributes):
            if is_number:
                values = customers[:, places[0]].numpy(force=True)
                distinct = np.unique(values)
                values = distinct if len(distinct) <= _RANGES else values
                edges = np.quantile(values, np.arange(1, _RANGES) / _RANGES, method="inverted_cdf")
                self.edges[at] = torch.tensor(edges)
        types = self.types(customers)
        self.shares.copy_(types.mean(0))
        for at, (_, places) in enumerate(self._attributes):
            sums = types[:, at].T @ customers[:, places]
            self.profiles[at][:, places] = sums / types[:, at].sum(0).clamp(min=1)[:, None]

    def types(self, customers: Tensor) -> Tensor:
        """`[customer, attribute, type]`, one-hot. A text's first type is any other label."""
        found = []
        for edges, (is_number, places) in zip(self.edges, self._attributes, strict=True):
            own = customers[:, places]
            found.append((own > edges).sum(1) if is_number else own.any(1) * (own.argmax(1) + 1))
        return one_hot(torch.stack(found, dim=1), self.shares.shape[1]).float()

    def features(self, types: Tensor) -> Tensor:
        return types.flatten(1) @ self.profiles.flatten(0, 1)

    def generate(self, count: int, random: np.random.Generator) -> tuple[Tensor, Tensor]:
        """One-hot types that gradients pass through, and the chances that they were drawn by."""
        noise = self.shares.new_tensor(random.standard_normal((count, _NOISE)))
        logits = self.generator(noise).view(count, *self.shares.shape)
        logits = logits.masked_fill(self.shares == 0, -torch.inf)
        soft = (
            (logits + logits.new_tensor(random.gumbel(size=logits.shape))) / _TEMPERATURE
        ).softmax(-1)
        hard = one_hot(soft.argmax(-1), soft.shape[-1])
        return hard + (soft - soft.detach()), logits.softmax(-1)

    @torch.no_grad()
    def draw(self, count: int, random: np.random.Generator) -> Tensor:
        """`[customer, feature]`"""
        return self.features(self.generate(count, random)[0])

    def discriminator_loss(self, real: Tensor, generated: Tensor) -> Tensor:
        own, other = (self.discriminator(types.flatten(1)) for types in (real, generated.detach()))
        return -logsigmoid(own).mean() - logsigmoid(-other).mean()

    def generator_loss(self, types: Tensor, chances: Tensor, entropy: float, kl: float) -> Tensor:
        fooled = logsigmoid(self.discriminator(types.flatten(1))).mean()
        return -fooled - distribution_terms(chances.mean(0), self.shares, entropy, kl)


def mismatch(real: Tensor, generated: Tensor) -> float:
    """The distance between the shares of each type and of each pair of types."""
    own, other = (t.flatten(1).T @ t.flatten(1) / len(t) for t in (real, generated))
    return float((own - other).norm())
