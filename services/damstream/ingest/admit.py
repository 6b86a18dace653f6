"""The engine's door: stamps each reading, drops repeats, and says how the rest stand to those before them."""

from typing import NamedTuple

import numpy as np

from damstream.compiled import inline, kernel
from damstream.readings import HORIZON, Arrival, Flag, Readings, Rows
from damstream.site import Site
from damstream.stage import Saved, Stage
from damstream.table import Bits, Bools, Codes, Floats, Indices, Ints
from damstream.times import EARLIEST

_REPEAT = 255
_REPLACED_KEPT = 16
_MISSING, _SENTINEL = int(Flag.MISSING), int(Flag.SENTINEL)


class _State(NamedTuple):
    kept: Ints  # readings ever kept; the latest HORIZON of them are in the rings, in order of time
    times: Ints
    values: Floats
    replaced_count: Ints  # values that a correction replaced: one that is delivered again must not undo it
    replaced_times: Ints
    replaced_values: Floats


class Admitter(Stage):
    state: _State

    def __init__(self, site: Site) -> None:
        n = len(site.names)
        self.state = _State(
            np.zeros(n, np.int64),
            np.full((n, HORIZON), EARLIEST),
            np.zeros((n, HORIZON)),
            np.zeros(n, np.int64),
            np.full((n, _REPLACED_KEPT), EARLIEST),
            np.zeros((n, _REPLACED_KEPT)),
        )
        self._seq = 0
        self._tolerance = int(site.site.clock_tolerance)
        self._sentinels = np.full((n, max(len(each.sentinels) for each in site.instruments.values())), np.nan)
        for row, instrument in zip(self._sentinels, site.instruments.values(), strict=True):
            row[: len(instrument.sentinels)] = instrument.sentinels

    def step(self, readings: Readings, clock: int) -> Rows:
        n = len(readings)
        rows = Rows.of(
            n,
            clock=np.maximum.accumulate(np.maximum(readings.received, clock)),
            seq=np.arange(self._seq, self._seq + n),
            instrument=readings.instrument,
            time=readings.time,
            raw=readings.value,
            value=readings.value.copy(),
        )
        self._seq += n
        _blank_missing(rows.instrument, rows.value, self._sentinels, rows.flag)
        _place(self.state, rows.clock + self._tolerance, rows.instrument, rows.time, rows.raw, rows.arrival)
        fresh = rows.arrival != _REPEAT
        return rows if fresh.all() else rows[fresh]

    def beyond_horizon(self, readings: Readings) -> Bools:
        """The readings that may be too old, when their turn comes, for the engine to tell whether it has seen them."""
        times, instrument, time = self.state.times, readings.instrument, readings.time
        kept = self.state.kept[instrument]
        beyond: Bools = time < times[instrument, kept % HORIZON]
        if (overtaken := time < np.maximum.accumulate(time)).any():  # those before them may push them out of reach
            added = np.bincount(instrument)[instrument]
            beyond |= overtaken & ((added >= HORIZON) | (time < times[instrument, (kept + added) % HORIZON]))
        return beyond

    def save(self) -> Saved:
        return {**super().save(), "seq": self._seq}

    def load(self, saved: Saved, former: Ints) -> None:
        super().load(saved, former)
        self._seq = saved["seq"]


@kernel
def _blank_missing(instrument: Indices, value: Floats, sentinels: Floats, flag: Bits) -> None:
    for row in range(len(value)):
        if not np.isfinite(value[row]):
            value[row], flag[row] = np.nan, _MISSING
        for k in range(sentinels.shape[1]):
            if value[row] == sentinels[instrument[row], k]:
                value[row], flag[row] = np.nan, _SENTINEL


@inline
def _same(a: float, b: float) -> bool:
    return a == b or (a != a and b != b)


@kernel
def _place(state: _State, not_after: Ints, instrument: Indices, time: Ints, raw: Floats, arrival: Codes) -> None:
    kept, times, values, replaced_count, replaced_times, replaced_values = state
    for row in range(len(time)):
        i, t, value = instrument[row], time[row], raw[row]
        if t > not_after[row]:
            arrival[row] = Arrival.FUTURE.value
            continue
        end = position = kept[i]
        while position > end - HORIZON and times[i, (position - 1) % HORIZON] > t:
            position -= 1
        before = (position - 1) % HORIZON
        if position == end - HORIZON:
            arrival[row] = Arrival.OLD.value
        elif times[i, before] == t:
            repeat = _same(values[i, before], value)
            for k in range(_REPLACED_KEPT):
                repeat |= replaced_times[i, k] == t and _same(replaced_values[i, k], value)
            arrival[row] = _REPEAT if repeat else Arrival.CORRECTION.value
            if not repeat:
                k = replaced_count[i] % _REPLACED_KEPT
                replaced_times[i, k], replaced_values[i, k] = t, values[i, before]
                replaced_count[i] += 1
                values[i, before] = value
        else:
            for later in range(end, position, -1):
                times[i, later % HORIZON] = times[i, (later - 1) % HORIZON]
                values[i, later % HORIZON] = values[i, (later - 1) % HORIZON]
            times[i, position % HORIZON], values[i, position % HORIZON] = t, value
            kept[i] += 1
            arrival[row] = Arrival.NEW.value if position == end else Arrival.LATE.value
