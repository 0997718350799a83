"""Top-k in NumPy, for the pages that run it under two versions of NumPy."""

import numpy as np


def topk(x: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    chosen = np.argpartition(x, -k, axis=-1)[:, -k:]
    order = np.argsort(-np.take_along_axis(x, chosen, -1), axis=-1)
    indices = np.take_along_axis(chosen, order, -1)
    return np.take_along_axis(x, indices, -1), indices
