"""Run in recfarm's environment: `python librecommender_swing.py PAIRS.npz THREADS TOP CACHE`.

recfarm is LibRecommender's Rust core. It is called as `libreco.algorithms.Swing.fit` calls it.
The rest of LibRecommender imports TensorFlow, whose memory would count too.
"""

import json
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import recfarm
from scipy.sparse import csr_matrix

ALPHA = 2.0  # it counts one shared item fewer than the paper, so this is our 1
ASKED = 200


def lists(matrix):
    return SimpleNamespace(
        sparse_indices=matrix.indices.tolist(),
        sparse_indptr=matrix.indptr.tolist(),
        sparse_data=matrix.data.tolist(),
    )


pairs = np.load(sys.argv[1])
users, items = pairs["users"], pairs["items"]
threads, top, cache = map(int, sys.argv[2:])
start, cpu = time.perf_counter(), time.process_time()
matrix = csr_matrix((np.ones(len(users), np.float32), (users, items)))
model = recfarm.Swing(
    top, ALPHA, cache, *matrix.shape, lists(matrix), lists(matrix.T.tocsr()), {}, 0.0
)
model.compute_swing(threads)
figures = {"seconds": time.perf_counter() - start, "cpu_seconds": time.process_time() - cpu}
status = Path("/proc/self/status").read_text()
figures["megabytes"] = int(status.split("VmHWM:")[1].split()[0]) / 1024
# A user with one item is recommended that item's neighbours, in order.
asked = np.flatnonzero(np.diff(matrix.indptr) == 1)[:ASKED]
lists_of, _ = model.recommend(asked.tolist(), 10, False, False)
figures["neighbours"] = dict(
    zip(matrix.indices[matrix.indptr[asked]].tolist(), lists_of, strict=True)
)
print(json.dumps(figures))
