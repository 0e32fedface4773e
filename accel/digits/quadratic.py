"""Products of principal components, which let a linear model draw curved boundaries."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from accel.backends import Array, Backend, computing
from accel.core import options, validation
from accel.core.state import State
from accel.models import PCA

MAX_PRODUCTS = 10_000
N_PRODUCTS = 900
ALPHA = 0.03
TOL = 0.1
# Products of components are small beside the histograms; times `GAIN`, they suit the same penalty.
GAIN = 4.0
# Products are ranked by `(i + HEAD_START) * (j + HEAD_START)`, which pairs a strong component
# with many weak ones before it pairs two weak ones.
HEAD_START = 10


def ranked_pairs(components: int, count: int, head_start: float = HEAD_START) -> np.ndarray:
    """The `count` most promising pairs of components, as two rows of indices."""
    pairs = np.array(np.triu_indices(components), "int32")
    return pairs[:, np.argsort((pairs + head_start).prod(axis=0), kind="stable")[:count]]


@dataclass(frozen=True, eq=False)
class QuadraticRecipe:
    """Adds products of principal components to the histograms."""

    pca: PCA
    pairs: np.ndarray  # (2, products)
    gain: float

    @classmethod
    def of(cls, histograms: Array, products: int, weights: Any = None) -> "QuadraticRecipe":
        options.integer("n_products", products, limit=MAX_PRODUCTS)
        weights = validation.sample_weights(weights, histograms.shape[0])
        count = histograms.shape[0] if weights is None else int(np.count_nonzero(weights))
        pairs = ranked_pairs(min(count, histograms.shape[1]), products)
        pca = PCA(int(pairs.max()) + 1).fit(histograms, None, weights)
        pca._statistics = None  # only partial_fit needs them, and they are most of its size
        return cls(pca, pairs, GAIN)

    def terms(self, histograms: Array) -> Array:
        """The histograms, then the products; float32."""
        with computing(histograms=histograms) as backend:
            return backend.map_blocks(
                _with_products,
                self.gain,
                [histograms, self.pca._apply(self.pca._transform, histograms)],  # never a frame
                self.pairs,
                row_bytes=8 * (histograms.shape[1] + self.pairs.shape[1]),
            )

    def to_state(self) -> dict[str, Any]:
        return {"pca": self.pca._to_record(resumable=False), "pairs": self.pairs, "gain": self.gain}

    @classmethod
    def from_state(cls, state: State) -> "QuadraticRecipe":
        pca, pairs = PCA._from_record(state.section("pca")), state.array("pairs", "2 _", "i")
        state.require(pca.__sklearn_is_fitted__(), "pca")
        state.require(np.isin(pairs, range(pca.n_components_)).all(), "pairs")
        return cls(pca, pairs, state.value("gain", float))


def _with_products(
    backend: Backend, gain: float, histograms: Array, scores: Array, pairs: Array
) -> Array:
    # With the batch as the last axis, picking a factor copies one long row.
    scores = backend.astype(scores.T, "float32", contiguous=True)
    products = backend.take_rows(scores * gain, pairs[0, :])
    products *= backend.take_rows(scores, pairs[1, :])
    return backend.xp.concat([backend.astype(histograms, "float32"), products.T], axis=1)
