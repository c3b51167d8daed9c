"""Choosing the image pairs to match: exhaustively, or by image retrieval in a large set."""

from collections.abc import Collection, Sequence

import numpy as np

from planish.core.arrays import Array

_NEIGHBOURS = 9  # the most similar views that each view is matched with
_VOCABULARY = 2048  # visual words, roughly
_SEQUENTIAL_GAPS = (1, 4, 9, 16)  # in the views' order, as in a video


def candidate_pairs(
    descriptors: Sequence[Array], consecutive: Collection[tuple[int, int]] = ()
) -> list[tuple[int, int]]:
    """Pairs (a, b) with a < b: nearest neighbours, sequential pairs and a maximum spanning tree.

    Each view has [n, channels] `descriptors`.
    """
    count = len(descriptors)
    if count <= 2 * _NEIGHBOURS:
        return [(a, b) for b in range(count) for a in range(b)]
    similarity = _image_similarity(descriptors)
    np.fill_diagonal(similarity, -np.inf)
    pairs = {(a, int(b)) for a in range(count) for b in np.argsort(-similarity[a])[:_NEIGHBOURS]}
    pairs |= {(a, a + gap) for gap in _SEQUENTIAL_GAPS for a in range(count - gap)}
    in_tree = np.arange(count) == 0
    while not in_tree.all():  # Prim's algorithm
        leaving = np.where(in_tree[:, None] & ~in_tree, similarity, -np.inf)
        a, b = divmod(int(leaving.argmax()), count)
        pairs.add((a, b))
        in_tree[b] = True
    return sorted({(min(pair), max(pair)) for pair in (*pairs, *consecutive)})


def _image_similarity(descriptors: Sequence[Array]) -> Array:
    """[views, views] cosine similarity of max-pooled bags of visual words.

    The words are a regular sample of all views' descriptors.
    """
    pooled = np.concatenate(descriptors)
    stride = max(len(pooled) // _VOCABULARY, 1)
    stride += stride % 2 == 0  # an odd one does not keep to the same columns of patches
    words = pooled[::stride].T.copy()
    responses = np.array([(own @ words).max(0, initial=-1) for own in descriptors], float)
    signatures = responses - responses.mean(0)
    signatures /= np.linalg.norm(signatures, axis=1, keepdims=True) + 1e-12
    return signatures @ signatures.T
