"""Writes a table one row group at a time, so that Arrow never holds a whole column.

Arrays are made from buffers, as in ``columnar/texts.py``.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from tb_kernel_plugin.columnar.arrays import Flags, Ints
from tb_kernel_plugin.columnar.labels import Labels, intern
from tb_kernel_plugin.columnar.texts import binary_of
from tb_kernel_plugin.index.schema import StoredTable

_ROW_GROUP = 122_880
_SMALL_DICTIONARY = 256
_TEXT = pa.dictionary(pa.int32(), pa.large_string())
_ARROW_TYPES = {"int": pa.int64(), "float": pa.float64(), "bool": pa.bool_()}


Values = Labels[Any] | NDArray[Any]
"""A negative number is stored as null, except in a masked array, where the mask says so."""
Columns = Mapping[str, Values]


@dataclass
class Rows:
    """What a table's ``build`` returns."""

    order: Ints
    """Every row, in the order in which to write them."""
    columns: Columns
    computed: Callable[[Ints], Columns] = lambda rows: {}
    """More columns, for the given rows only: those that would take memory to hold whole."""
    lead: int = 0
    """So many rows at the start share no row group with the others."""


def write_table(directory: Path, table: StoredTable, rows: Rows) -> None:
    columns, order, lead = table.written, rows.order, rows.lead
    _check(table, rows)
    types = {c.name: _ARROW_TYPES.get(c.type, _TEXT) for c in columns}
    schema = pa.schema(pa.field(name, kind, nullable=kind != _TEXT) for name, kind in types.items())
    options = {
        "compression": {c.name: "none" if c.rising else "lz4" for c in columns},
        "column_encoding": {c.name: "DELTA_BINARY_PACKED" for c in columns if c.rising},
        "use_dictionary": [name for name, kind in types.items() if kind == _TEXT],
        "dictionary_pagesize_limit": 1 << 28,
        "write_statistics": [c.name for c in columns if c.prunes],
        "store_schema": False,
        "write_batch_size": 16_384,
    }
    edges = [*range(0, lead, _ROW_GROUP), *range(lead, len(order), _ROW_GROUP), len(order)]
    with (
        (directory / table.file).open("wb") as file,
        pq.ParquetWriter(file, schema, **options) as writer,
        ThreadPoolExecutor(1) as background,
    ):
        writing = None
        for first, last in pairwise(edges):
            group = order[first:last].astype(np.intp)  # Other types are converted on every use.
            values = {**_at(rows.columns, group), **rows.computed(group)}
            arrays = [_to_arrow(values[name], kind) for name, kind in types.items()]
            if writing:
                writing.result()
            batch = pa.RecordBatch.from_arrays(arrays, schema=schema)
            writing = background.submit(writer.write_batch, batch)
        if writing:
            writing.result()


def _at(columns: Columns, rows: Ints) -> Columns:
    """Several columns are often labels for the same codes, which are then gathered once."""
    codes = {id(one.codes): one.codes for one in columns.values() if isinstance(one, Labels)}
    gathered = {key: whole.take(rows) for key, whole in codes.items()}
    return {
        name: Labels(gathered[id(one.codes)], one.values) if isinstance(one, Labels) else one[rows]
        for name, one in columns.items()
    }


def _check(table: StoredTable, rows: Rows) -> None:
    given = Counter([*rows.columns, *rows.computed(rows.order[:0])])
    declared = Counter(column.name for column in table.written)
    if given != declared:
        raise ValueError(
            f"the builder of {table.name} and its declaration disagree: "
            f"missing {[*declared - given]}, extra {[*given - declared]}"
        )
    for name, column in rows.columns.items():
        if len(column) != len(rows.order):
            raise ValueError(f"{table.name}.{name} has {len(column)} rows, not {len(rows.order)}")


def _to_arrow(values: Values, kind: pa.DataType) -> pa.Array:
    if isinstance(values, Labels) and kind == _TEXT:
        codes, texts = _dictionary(values)
        indexes = pa.Array.from_buffers(pa.int32(), len(codes), [None, pa.py_buffer(codes)])
        return pa.DictionaryArray.from_arrays(indexes, _strings(texts), safe=False)
    if isinstance(values, Labels):
        values = values.array()
    null = np.ma.getmaskarray(values) if np.ma.isMaskedArray(values) else values < 0
    known = _bits(~null) if null.any() else None
    if kind == pa.bool_():
        data = _bits(np.asarray(values, bool))
    else:
        data = pa.py_buffer(np.ascontiguousarray(values, str(kind)))
    return pa.Array.from_buffers(kind, len(values), [known, data])


def _dictionary(labels: Labels[str]) -> tuple[Ints, list[str]]:
    """Parquet's dictionary must not hold a value twice, and a large one none that is unused."""
    texts: list[str] = []
    codes = labels.codes.astype(np.intp)
    used = np.full(len(labels.values), len(labels.values) <= _SMALL_DICTIONARY)
    if not used.all():
        used[codes] = True
    recode = np.zeros(len(used), np.int32)
    recode[used] = intern(texts, (labels.values[code] for code in used.nonzero()[0].tolist()))
    return recode.take(codes), texts


def _bits(flags: Flags) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _strings(texts: list[str]) -> pa.Array:
    return binary_of([text.encode(errors="replace") for text in texts]).view(pa.large_string())
