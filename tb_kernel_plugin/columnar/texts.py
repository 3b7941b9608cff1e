"""Many pieces of one text as an Arrow array, and back, without a Python object for each.

Arrays are made from buffers because ``pyarrow.array`` imports pandas, which takes half a second.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tb_kernel_plugin.columnar.arrays import MISSING, Ints

Bytes = NDArray[np.uint8]


def as_binary(text: Bytes | bytes, edges: Ints) -> pa.Array:
    """Item ``i`` is ``text[edges[i] : edges[i + 1]]``. The text is not copied."""
    buffers = [None, pa.py_buffer(edges.astype(np.int64, copy=False)), pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers)


def binary_of(texts: Sequence[bytes]) -> pa.Array:
    return as_binary(b"".join(texts), np.cumsum([0, *map(len, texts)]))


def contents(binary: pa.Array) -> tuple[Bytes, Ints]:
    """The text and the edges of an array that Arrow has just made."""
    _, offsets, text = binary.buffers()
    edges = np.frombuffer(offsets, np.int64, len(binary) + 1)
    return np.frombuffer(text, np.uint8, edges[-1]), edges


def integers_of(indexes: pa.Array) -> Ints:
    """The values of an ``int32`` array that Arrow has just made. A null is MISSING."""
    known, data = indexes.buffers()
    values = np.frombuffer(data, np.int32, len(indexes)).astype(np.intp)
    if indexes.null_count:
        bits = np.unpackbits(np.frombuffer(known, np.uint8), count=len(values), bitorder="little")
        values[bits == 0] = MISSING
    return values
