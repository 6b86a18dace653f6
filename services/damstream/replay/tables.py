"""A replay's three tables, as CSV or Parquet."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv, parquet

from damstream.quality.records import GRADES, Quality
from damstream.readings import Scored, flag_names
from damstream.replay.spool import Spool
from damstream.report.spreadsheet import as_text
from damstream.table import Table
from damstream.times import SECOND

_ROWS_AT_ONCE = 100_000
_TIME = pa.timestamp("us", "UTC")


def readings_tables(record: Spool) -> Iterator[pa.Table]:
    pieces = (piece for name in record.site.names for piece in record.pieces(name))
    for rows in _gathered(Scored, pieces):
        seen = np.flatnonzero(np.bincount(rows.flag))
        flag = _words(np.searchsorted(seen, rows.flag), [flag_names(bits) for bits in seen.tolist()])
        numbers = {name: _numbers(getattr(rows, name)) for name in ("expected", "lower", "upper", "forecast")}
        yield _table(record, rows, value=_numbers(rows.shown_value()), flag=flag, **numbers)


def quality_tables(record: Spool) -> Iterator[pa.Table]:
    for rows in _gathered(Quality, map(record.quality, record.site.names)):
        factors = {f"f{k}": _numbers(getattr(rows, f"f{k}")) for k in range(1, 7)}
        yield _table(record, rows, **factors, grade=_words(rows.grade, GRADES))


def alarms_tables(record: Spool) -> Iterator[pa.Table]:
    yield pa.table(
        {
            name: pa.array(
                [getattr(alarm, name) for alarm in record.alarms()], _TIME if name == "time" else pa.string()
            )
            for name in ("site", "instrument", "time", "rule", "level", "state", "message")
        }
    )


def overtopping_tables(record: Spool) -> Iterator[pa.Table]:
    rows = record.overtopping()
    numbers = {name: _numbers(column) for name, column in rows.columns().items() if name != "time"}
    yield pa.table({"time": pa.array(rows.time, _TIME), **numbers})


TABLES = {"readings": readings_tables, "quality": quality_tables, "alarms": alarms_tables}


def write_tables(record: Spool, folder: Path, *, as_parquet: bool = False) -> None:
    for name, tables in (TABLES | ({"overtopping": overtopping_tables} if record.site.crest else {})).items():
        if as_parquet:
            _write_parquet(tables(record), folder / f"{name}.parquet")
        else:
            _write_csv(tables(record), folder / f"{name}.csv")


def plain(table: pa.Table) -> pa.Table:
    """With text as text, rather than as codes into a list of words."""
    fields = [field.with_type(pa.string()) if pa.types.is_dictionary(field.type) else field for field in table.schema]
    return table.cast(pa.schema(fields))


def _gathered(table: type[Table], pieces: Iterable[Table]) -> Iterator[Any]:
    """Small pieces joined into large ones. There is always one, if only for its header."""
    waiting: list[Table] = []
    rows = 0
    for piece in pieces:
        if rows >= _ROWS_AT_ONCE:
            yield table.concat(waiting)
            waiting, rows = [], 0
        waiting.append(piece)
        rows += len(piece)
    yield table.concat(waiting)


def _table(record: Spool, rows: Scored | Quality, **columns: pa.Array) -> pa.Table:
    return pa.table(
        {
            "site": _words(np.zeros(len(rows), np.int32), [record.site.id]),
            "instrument": _words(rows.instrument, record.site.names),
            "time": pa.array(rows.time, _TIME),
            **columns,
        }
    )


def _words(codes: NDArray[Any], words: Iterable[str]) -> pa.Array:
    return pa.DictionaryArray.from_arrays(codes.astype(np.int32), pa.array(words, pa.string()))


def _numbers(column: NDArray[Any]) -> pa.Array:
    return pa.array(column, mask=np.isnan(column))


def _write_parquet(tables: Iterator[pa.Table], path: Path) -> None:
    first = next(tables)
    with parquet.ParquetWriter(path, plain(first).schema) as writer:
        for table in chain([first], tables):
            writer.write_table(plain(table))


def _write_csv(tables: Iterator[pa.Table], path: Path) -> None:
    """Arrow spells two tables at a time, without the interpreter, while the next is gathered."""
    first = next(tables)
    with path.open("wb") as file, ThreadPoolExecutor(2) as pool:
        file.write(",".join(first.column_names).encode() + b"\n")
        waiting: deque[Future[pa.Buffer]] = deque()
        for table in chain([first], tables):
            waiting.append(pool.submit(_as_csv, table))
            if len(waiting) > 2:
                file.write(waiting.popleft().result())
        file.writelines(each.result() for each in waiting)


def _as_csv(table: pa.Table) -> pa.Buffer:
    cells = pa.table({name: _for_csv(table[name].combine_chunks()) for name in table.column_names})
    words = (column.chunk(0).dictionary for column in cells.columns if pa.types.is_dictionary(column.type))
    quoted = any(pc.any(pc.match_substring_regex(each, r'[",\r\n]')).as_py() for each in words)
    sink = pa.BufferOutputStream()
    csv.write_csv(cells, sink, csv.WriteOptions(include_header=False, quoting_style="needed" if quoted else "none"))
    return sink.getvalue()


def _for_csv(column: pa.Array) -> pa.Array:
    """Times and words are spelt once each, however many rows hold them."""
    if pa.types.is_floating(column.type):
        return column
    if column.type == _TIME:
        coded = column.cast(pa.int64()).dictionary_encode()
        micros = coded.dictionary.to_numpy()
        spelt = np.datetime_as_string(micros.view("M8[us]"), "us" if (micros % SECOND).any() else "s", "UTC")
    else:
        coded = column.dictionary_encode()
        spelt = [as_text(word) for word in coded.dictionary.to_pylist()]
    return pa.DictionaryArray.from_arrays(coded.indices, pa.array(spelt, pa.string()))
