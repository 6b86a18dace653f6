"""A reservoir level above any that the dam has been watched at."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from damstream.alarms.records import Change
from damstream.alarms.settings import Settings
from damstream.alarms.wording import about
from damstream.compiled import kernel
from damstream.readings import ERRONEOUS, Arrival, Flag, Scored
from damstream.site import Site
from damstream.stage import Stage
from damstream.table import Bools, Floats, Indices, Ints
from damstream.times import LATEST, YEAR, to_datetime
from damstream.wording import amount

MARGIN = 0.1  # in the gauge's unit
HISTORY_NEEDED = 2 * YEAR  # before that, and in a first filling, most high levels are records


class _State(NamedTuple):
    since: Ints
    highest: Floats
    previous: Floats
    passed: Floats  # the former record while the alarm is raised, else NaN


class RecordLevelRule(Stage):
    state: _State

    def __init__(self, site: Site, settings: Sequence[Settings]) -> None:
        n = len(site.names)
        self._site, self._settings = site, settings
        self.state = _State(np.full(n, LATEST), np.full(n, -np.inf), np.full(n, -np.inf), np.full(n, np.nan))

    def step(self, gauges: Scored) -> list[Change]:
        rows = gauges[(gauges.arrival == Arrival.NEW) & ~np.isnan(gauges.value) & (gauges.flag & int(Flag.RANGE) == 0)]
        record = np.full(len(rows), np.nan)
        _follow(self.state, rows.instrument, rows.time, rows.value, rows.flag & ERRONEOUS != 0, record)
        changes = []
        for row in np.flatnonzero(~np.isnan(record)).tolist():
            i, above = rows.instrument[row], rows.value[row] > record[row]
            unit = self._site.instruments[self._site.names[i]].unit
            since = to_datetime(self.state.since[i], self._site.zone).date()
            message = (
                f"reads {amount(rows.value[row], unit)}, {'above' if above else 'back below'} "
                f"{amount(record[row], unit)}, the highest level read before (since {since})"
            )
            level = self._settings[i].record if above else None
            finding = {"aspect": "record", "cause": "record level"}
            changes.append(about(self._site, rows, row, rule="limit", level=level, message=message, **finding))
        return changes


@kernel
def _follow(state: _State, instrument: Indices, time: Ints, value: Floats, doubted: Bools, record: Floats) -> None:
    since, highest, previous, passed = state
    for row in range(len(time)):
        i = instrument[row]
        since[i] = min(since[i], time[row])
        # A doubted reading counts as far as the one before bears it out: a spike must not become the record.
        level = min(value[row], previous[i]) if doubted[row] else value[row]
        if np.isnan(passed[i]) and level > highest[i] + MARGIN and time[row] - since[i] >= HISTORY_NEEDED:
            record[row] = passed[i] = highest[i]
        elif max(value[row], previous[i]) < passed[i] - MARGIN:
            record[row], passed[i] = passed[i], np.nan
        # Levels within the margin do not move the record, or a slow rise would never be seen to pass it.
        if not np.isnan(passed[i]) or time[row] - since[i] < HISTORY_NEEDED:
            highest[i] = max(highest[i], min(value[row], previous[i]))
        previous[i] = value[row]
