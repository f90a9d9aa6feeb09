import math
from dataclasses import replace

import pytest
import torch

from trimtab import InputError
from trimtab.learning.devices import repeatable
from trimtab.learning.layers import mlp
from trimtab.learning.training import Diverged, Training, fit, minibatches

X = torch.linspace(-1, 1, 64)[:, None]


def trained(training, merits=None, fails_at=None, identity=X):
    with repeatable(0):
        network = mlp([1, 8, 1])
    optimiser, seen = torch.optim.Adam(network.parameters(), 0.02), []

    def epoch(random):
        for rows in minibatches(len(X), 16, random):
            noisy = X[rows] + 0.01 * torch.randn(len(rows), 1)
            loss = (network(noisy) - X[rows].abs()).square().mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        seen.append(network(X).detach())
        return math.nan if len(seen) == fails_at else loss.item()

    parts = {"network": network, "optimiser": optimiser}
    curve = fit("a toy", parts, epoch, merits and iter(merits).__next__, training, identity)
    return network(X), curve, seen


def test_it_stops_early_with_the_best_epochs_weights():
    found, curve, seen = trained(Training(patience=2), [1, 3, 2, 3, 9])
    assert curve.merits == [1, 3, 2, 3]
    assert found.equal(seen[1])


def test_a_run_that_diverged_resumes_from_its_last_good_epoch_as_if_unbroken(tmp_path):
    training = Training(epochs=5, checkpoints=tmp_path)
    with pytest.raises(Diverged, match=r"epoch 4.*a-toy\.npz"):
        trained(training, fails_at=4)
    found, curve, seen = trained(training)
    assert (curve.resumed, len(seen)) == (3, 2)
    assert found.equal(trained(replace(training, checkpoints=None))[0])


def test_a_checkpoint_of_other_data_is_not_resumed_and_a_damaged_one_is_named(tmp_path):
    training = Training(epochs=2, checkpoints=tmp_path)
    trained(training)
    assert trained(training, identity=X + 1)[1].resumed == 0
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(InputError, match="checkpoint is damaged"):
        trained(training)
