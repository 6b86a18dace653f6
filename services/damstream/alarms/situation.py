"""What was known of every instrument at the moment of an alarm."""

from bisect import bisect_left, bisect_right
from typing import NamedTuple

import numpy as np

from damstream.alarms.records import Change
from damstream.readings import Arrival, Scored
from damstream.site import Site
from damstream.stage import Saved, Stage
from damstream.table import Floats, Ints
from damstream.times import EARLIEST

_GRADES_KEPT = 8


class Seen(NamedTuple):
    """One reading of an instrument."""

    time: int
    value: float
    flag: float
    expected: float
    lower: float
    upper: float
    level: float
    air_temperature: float
    movement: float  # of late, in standard deviations


class _Latest(NamedTuple):
    time: Ints
    rest: Floats  # the other fields of Seen


class Situation(Stage):
    """Moves through a batch in step with the alarms, so that none is judged by readings that came after it."""

    state: _Latest

    def __init__(self, site: Site) -> None:
        n = len(site.names)
        self._site = site
        self.state = _Latest(np.full(n, EARLIEST), np.full((n, len(Seen._fields) - 1), np.nan))
        self._grades: dict[str, list[tuple[int, str]]] = {}
        self.begin(Scored.of(), np.empty(0))

    def begin(self, scored: Scored, movement: Floats) -> None:
        self._scored = scored
        self._rows_left = np.flatnonzero((scored.arrival == Arrival.NEW) & ~np.isnan(scored.value))
        self._row_of = np.full(len(self._site.names), -1)  # each instrument's latest in this batch, so far
        self._columns = [*(getattr(scored, name) for name in Seen._fields[1:-1]), movement]

    def advance(self, change: Change) -> None:
        """Take in the rows up to and with the one that caused `change`. Every instrument may alarm at once, so this
        must not cost more on a larger dam."""
        clock = self._scored.clock
        first, stop = bisect_left(clock, change.clock), bisect_right(clock, change.clock)
        self._take(bisect_left(self._rows_left, bisect_right(self._scored.seq, change.seq, first, stop)))

    def finish(self) -> None:
        self._take(len(self._rows_left))
        read = np.flatnonzero(self._row_of >= 0)
        rows, self._row_of[read] = self._row_of[read], -1
        self.state.time[read] = self._scored.time[rows]
        for position, column in enumerate(self._columns):
            self.state.rest[read, position] = column[rows]

    def latest(self, instrument: str) -> Seen:
        i = self._site.index[instrument]
        if (row := self._row_of[i]) >= 0:
            return Seen(int(self._scored.time[row]), *[float(column[row]) for column in self._columns])
        return Seen(int(self.state.time[i]), *self.state.rest[i].tolist())

    def regrade(self, instrument: str, time: int, grade: str) -> None:
        self._grades[instrument] = [*self._grades.get(instrument, [])[1 - _GRADES_KEPT :], (time, grade)]

    def grade(self, instrument: str, at: int) -> str:
        return next((grade for time, grade in reversed(self._grades.get(instrument, [])) if time <= at), "")

    def save(self) -> Saved:
        return {**super().save(), "grades": self._grades}

    def load(self, saved: Saved, former: Ints) -> None:
        super().load(saved, former)
        self._grades = {name: [(time, grade) for time, grade in kept] for name, kept in saved["grades"].items()}

    def _take(self, count: int) -> None:
        if count:
            rows, self._rows_left = self._rows_left[:count], self._rows_left[count:]
            self._row_of[self._scored.instrument[rows]] = rows
