"""An object's key: a stable 64-bit hash of its id.

Keys need no registry, so every stage agrees on them and nothing has to outlive an object. Tables of
objects are sorted by key, which makes a join a `searchsorted`. Checkpoints hold keys, so the hash
is part of their format. Among a million ids, two share a key with probability 3 in 100 million.
"""

from dataclasses import dataclass

import numpy as np

from stream_engine.core.arrays import Bytes, Ints, Keys, Texts
from stream_engine.core.kernel import kernel
from stream_engine.core.packed_texts import PackedTexts

BUCKET_BITS = 6
BUCKETS = 1 << BUCKET_BITS
_UNPACKED_ROWS = 4096


def keys_of(texts: Texts) -> Keys:
    if not len(texts):  # Modules make empty pings, and no import should load a kernel.
        return np.empty(0, np.uint64)
    if isinstance(texts, PackedTexts):
        starts = range(0, len(texts), _UNPACKED_ROWS)
        pieces = (np.asarray(texts[start : start + _UNPACKED_ROWS]) for start in starts)
        return np.concatenate([keys_of(piece) for piece in pieces])
    return _hash_rows(text_bytes(texts))


def text_bytes(texts: Texts) -> Bytes:
    """One row of zero-padded bytes per text, for kernels."""
    packed = np.require(texts, requirements=("C", "W"))
    return packed.view(np.uint8).reshape(len(texts), texts.itemsize)


def strings(texts: Texts) -> list[str]:
    return list(map(bytes.decode, texts.tolist()))


def buckets_of(keys: Keys) -> Ints:
    """The fixed bucket of each key. Sorted keys give sorted buckets."""
    return (keys >> np.uint64(64 - BUCKET_BITS)).astype(np.int64)


@dataclass(frozen=True)
class Share:
    """The objects that shard `index` of `count` answers for: a run of whole buckets.

    Shares are in key order, so the shards' tables, joined end to end, equal one shard's table.
    """

    index: int = 0
    count: int = 1

    @property
    def buckets(self) -> range:
        return range(self.index * BUCKETS // self.count, (self.index + 1) * BUCKETS // self.count)

    def rows(self, sorted_keys: Keys) -> slice:
        bounds = np.searchsorted(buckets_of(sorted_keys), (self.buckets.start, self.buckets.stop))
        return slice(int(bounds[0]), int(bounds[1]))


@kernel
def _hash_rows(rows: Bytes) -> Keys:
    """SplitMix64's finaliser, chained over eight bytes at a time. Padding has no effect."""
    keys = np.empty(len(rows), np.uint64)
    width = rows.shape[1]
    for row in range(len(rows)):
        key = np.uint64(0)
        for start in range(0, width, 8):
            word = np.uint64(0)
            for column in range(start, min(start + 8, width)):
                word |= np.uint64(rows[row, column]) << np.uint64(8 * (column - start))
            if word == 0:
                break
            key = (key + np.uint64(0x9E3779B97F4A7C15)) ^ word
            key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            key ^= key >> np.uint64(31)
        keys[row] = key
    return keys
