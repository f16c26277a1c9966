"""Compresses vectors, and compares them.

The index holds only a vector's signs, which are enough to choose a few hundred candidates. Those
are then compared by their stored vectors, which have one byte for each dimension.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from protege.knowledge.ranking.endpoint import Vector

_MAX_SIGNS = 1024


def packed(vector: Vector) -> bytes:
    numbers = np.array(vector)
    return bytes(np.round(numbers * (127 / np.abs(numbers).max())).astype(np.int8).tobytes())


def signs(vector: Vector) -> bytes:
    """Return one bit for each of the first dimensions, padded to a multiple of 64 bits."""
    bits = np.packbits(np.array(vector[:_MAX_SIGNS]) > 0).tobytes()
    return bits + bytes(-len(bits) % 8)


def differing_signs(rows: NDArray[np.uint64], query: bytes) -> NDArray[np.uint64]:
    """Return how many bits of each row differ from the query's."""
    # `np.bitwise_count` would need numpy 2. This adds up pairs of bits, then fours, then bytes.
    pairs, fours, eights, ones = (np.uint64(one * 0x0101010101010101) for one in (85, 51, 15, 1))
    bits = rows ^ np.frombuffer(query, np.uint64)
    bits -= (bits >> np.uint64(1)) & pairs
    bits = (bits & fours) + ((bits >> np.uint64(2)) & fours)
    bits = (bits + (bits >> np.uint64(4))) & eights
    counts: NDArray[np.uint64] = ((bits * ones) >> np.uint64(56)).sum(axis=1)
    return counts


def cosines(stored: Sequence[bytes], queries: Sequence[Vector]) -> NDArray[np.float32]:
    """Return a row for each query, with its similarity to each stored vector."""
    rows = np.frombuffer(b"".join(stored), np.int8).reshape(len(stored), -1).astype(np.float32)
    # Unlike `@`, einsum starts no threads of the BLAS library.
    products = np.einsum("qd,rd->qr", np.array(queries, np.float32), rows)
    found: NDArray[np.float32] = products / np.sqrt(np.einsum("rd,rd->r", rows, rows))
    return found
