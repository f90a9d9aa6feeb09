"""Run in torch-rechub's environment: `python torch_rechub_din.py ROWS.npz SETTINGS_JSON`.

Its DIN, trained by its CTRTrainer. DIN takes no dense features, so they are appended to the input
of its last MLP here. Batches are cut from tensors, which is much faster than its DataGenerator.
"""

import json
import sys
import time
from copy import deepcopy

import numpy as np
import torch
from torch_rechub.basic.features import SequenceFeature, SparseFeature
from torch_rechub.basic.layers import MLP
from torch_rechub.models.ranking import DIN
from torch_rechub.trainers import CTRTrainer

arrays = {name: torch.from_numpy(array) for name, array in np.load(sys.argv[1]).items()}
settings = json.loads(sys.argv[2])
torch.set_num_threads(1)
torch.manual_seed(settings["seed"])
width, sizes = settings["embedding"], (arrays["codes"].amax(0) + 1).tolist()
sizes[:2] = torch.maximum(arrays["histories"].amax((0, 1)) + 1, torch.tensor(sizes[:2])).tolist()


class DenseDIN(DIN):
    def __init__(self):
        codes = [SparseFeature(f"code_{at}", size, width) for at, size in enumerate(sizes)]
        histories = [
            SequenceFeature(f"history_{at}", sizes[at], width, "concat", f"code_{at}")
            for at in range(2)
        ]
        super().__init__(codes[2:], histories, codes[:2], {"dims": []}, {"dims": [36]})
        inputs = self.all_dims + arrays["numbers"].shape[1]
        self.mlp = MLP(inputs, dims=settings["layers"], dropout=settings["dropout"])
        self.mlp.register_forward_pre_hook(lambda _, given: torch.cat([given[0], self.dense], 1))

    def forward(self, x):
        self.dense = x["numbers"]
        return super().forward(x)


def batches(rows, size):
    for some in rows.split(size):
        codes, histories = arrays["codes"][some], arrays["histories"][some]
        x = {f"code_{at}": column for at, column in enumerate(codes.unbind(1))}
        x |= {f"history_{at}": column for at, column in enumerate(histories.unbind(2))}
        if len(some) > 1:  # batch normalisation needs two
            yield x | {"numbers": arrays["numbers"][some]}, arrays["outcomes"][some]


model = DenseDIN()
optimiser = {"lr": settings["learning_rate"], "weight_decay": settings["decay"], "fused": True}
trainer = CTRTrainer(model, optimizer_params=optimiser)
fitting, seconds, areas = arrays["fitting"], [], []
while (
    len(areas) < settings["epochs"] and len(areas) - np.argmax(areas or [0]) <= settings["patience"]
):
    start = time.process_time()
    trainer.train_one_epoch(batches(fitting[torch.randperm(len(fitting))], settings["batch"]))
    seconds.append(time.process_time() - start)
    areas.append(trainer.evaluate(model, batches(arrays["stopping"], 4096)))
    if areas[-1] == max(areas):
        best = deepcopy(model.state_dict())
model.load_state_dict(best)
figures = {
    "auc": trainer.evaluate(model, batches(arrays["later"], 4096)),
    "stopping_auc": max(areas),
    "seconds": seconds,
    "parameters": sum(each.numel() for each in model.parameters()),
}
print(json.dumps(figures))
