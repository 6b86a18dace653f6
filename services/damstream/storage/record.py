"""Reading a dam's results back, an instrument at a time."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import sqlalchemy as sql

from damstream.alarms.records import Alarm
from damstream.hazards.records import Overtopping
from damstream.quality.records import Quality
from damstream.readings import Scored
from damstream.results import Results, settle
from damstream.shelf import Shelves
from damstream.site import Site
from damstream.storage.alarms import AlarmLog
from damstream.storage.chunks import SHARED, chunks_of, in_groups, read_chunks
from damstream.storage.database import Database
from damstream.storage.follow import latest_results
from damstream.storage.numbering import Numbering, stored_names
from damstream.storage.schema import chunks
from damstream.table import last_rows
from damstream.times import EARLIEST, LATEST

T = TypeVar("T", Scored, Quality, Overtopping)


class StoredRecord:
    """A `Record` over the state database. Keep one for a whole job or page: it remembers the chunks that all share."""

    def __init__(self, database: Database, site: Site) -> None:
        self._database, self._site = database, site
        with database.read() as connection:
            self._numbering = Numbering(site, stored_names(connection, site.id))
        self._shared: dict[str, tuple[list[Any], Shelves]] = {}
        # Built once: building a query takes longer than running it.
        of_kind = sql.select(chunks.c.id, chunks.c.last_time).order_by(chunks.c.position)
        of_kind = of_kind.where(chunks_of(site.id), chunks.c.kind == sql.bindparam("kind"))
        self._all_shared = of_kind.where(chunks.c.instrument == SHARED)
        self._own = of_kind.add_columns(chunks.c.data).where(
            chunks.c.instrument == sql.bindparam("number"),
            chunks.c.last_time >= sql.bindparam("start"),
            chunks.c.first_time < sql.bindparam("end"),
        )

    def readings(self, instrument: str, start: int = EARLIEST, end: int = LATEST) -> Scored:
        own, shared = self._results("readings", instrument, start, end)
        readings = Scored.concat([own.readings, shared.readings])
        return self._in_site(settle(readings, own.revisions.concat([own.revisions, shared.revisions])), start, end)

    def quality(self, instrument: str, start: int = EARLIEST, end: int = LATEST) -> Quality:
        rows = Quality.concat([each.quality for each in self._results("quality", instrument, start, end)])
        return self._in_site(rows[last_rows(rows.time)], start, end)

    def overtopping(self, start: int = EARLIEST, end: int = LATEST) -> Overtopping:
        with self._database.read() as connection:
            rows = self._chunks(connection, "overtopping", SHARED, start, end).overtopping
        return _within(rows[last_rows(rows.time)], start, end)

    def alarms(self, start: int = EARLIEST, end: int = LATEST) -> list[Alarm]:
        return AlarmLog(self._database).between(self._site.id, start, end)

    def latest(self) -> Results:
        """The latest `readings` and `quality` row of each instrument that has one, and the latest `overtopping` row."""
        _, latest = latest_results(self._database, self._site.id)
        in_site = self._numbering.in_site
        return Results(in_site(latest.readings), quality=in_site(latest.quality), overtopping=latest.overtopping)

    def _results(self, kind: str, instrument: str, start: int, end: int) -> tuple[Results, Results]:
        """From the instrument's own chunks, and from the later ones that have yet to be split."""
        self._site.instrument(instrument)
        number = self._numbering.number[instrument]
        with self._database.read() as connection:
            own = self._chunks(connection, kind, number, start, end)
            return own, self._shelved(connection, kind).read(number, start, end)

    def _chunks(self, connection: sql.Connection, kind: str, number: int, start: int, end: int) -> Results:
        wanted = {"kind": kind, "number": number, "start": int(start), "end": int(end)}
        return read_chunks(connection.execute(self._own, wanted).all())

    def _shelved(self, connection: sql.Connection, kind: str) -> Shelves:
        """A running dam adds shared chunks all the time, so only the new ones are read, unless some were merged."""
        present = list(connection.execute(self._all_shared, {"kind": kind}).all())
        known, shelves = self._shared.pop(kind, ([], None))
        if shelves is None or present[: len(known)] != known:
            known, shelves = [], Shelves()
        for results in in_groups(_fetched(connection, present[len(known) :])) if len(present) > len(known) else ():
            shelves.add(results)
        self._shared[kind] = present, shelves
        return shelves

    def _in_site(self, table: T, start: int, end: int) -> T:
        return self._numbering.in_site(_within(table, start, end))


def _fetched(connection: sql.Connection, wanted: Sequence[Any]) -> Iterator[Any]:
    for first in range(0, len(wanted), 50):
        ids = [each.id for each in wanted[first : first + 50]]
        yield from connection.execute(sql.select(chunks).where(chunks.c.id.in_(ids)).order_by(chunks.c.position))


def _within(table: T, start: int, end: int) -> T:
    first, stop = table.time.searchsorted([start, end]).tolist()
    return table if stop - first == len(table) else table[first:stop]
