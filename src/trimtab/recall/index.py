"""The items with the highest inner product: Faiss scans only the most promising cells of them."""

from functools import cache

import numpy as np
import polars as pl

from trimtab import extras
from trimtab.arrays import Ints
from trimtab.data.vectors import Matrix
from trimtab.recall.channel import stored_codes

EMBEDDINGS, VECTOR, CELL = "embeddings", "vector", "cell"
"""The table in which a channel keeps its items' embeddings, and its columns."""
_CELL_SIZE, _MOST_CELLS = 200, 4096


def embedding_table(vectors: Matrix, seed: int, queries: Matrix | None = None) -> pl.DataFrame:
    """Cells are k-means clusters. Items are near if the sample `queries` score them alike."""
    extras.require("index", "a nearest-neighbour index")
    import faiss

    points = vectors
    if queries is not None:
        spreads, axes = np.linalg.eigh(queries.T @ queries / len(queries))
        points = vectors @ (axes * np.sqrt(np.maximum(spreads, 0)))
    count = int(np.clip(len(points) // _CELL_SIZE, 1, _MOST_CELLS))
    means = faiss.Kmeans(
        points.shape[1], count, niter=10, seed=seed % 2**31, min_points_per_centroid=1
    )
    means.train(points)
    cells = np.unique(means.assign(points)[1], return_inverse=True)[1]
    return pl.DataFrame({VECTOR: vectors.astype(np.float32), CELL: cells.astype(np.int32)})


class Index:
    def __init__(self, table: pl.DataFrame) -> None:
        extras.require("index", "a nearest-neighbour index")
        import faiss
        from faiss.contrib.ivf_tools import add_preassigned

        vectors = np.ascontiguousarray(table[VECTOR].to_numpy(), np.float32)
        cells = stored_codes(table[CELL], len(table)).astype(np.int64)
        self.cells, width = int(cells.max()) + 1, vectors.shape[1]
        sums = np.stack([np.bincount(cells, column) for column in vectors.T], axis=1)
        centres = faiss.IndexFlatIP(width)
        centres.add((sums / np.maximum(np.bincount(cells), 1)[:, None]).astype(np.float32))
        self._index = faiss.IndexIVFFlat(centres, width, self.cells, faiss.METRIC_INNER_PRODUCT)
        add_preassigned(self._index, vectors, cells)  # type: ignore[no-untyped-call]
        self._depth = cache(lambda probes: faiss.SearchParametersIVF(nprobe=probes))  # type: ignore[call-arg]

    def search(self, queries: Matrix, count: int, probes: int) -> tuple[Matrix, Ints]:
        """Scores and items, a row a query, padded with item -1. At `cells` probes it is exact."""
        return self._index.search(queries, count, params=self._depth(min(probes, self.cells)))
