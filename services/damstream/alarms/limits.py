"""High and low engineering limits. They apply on arrival, whatever a reading's flag, grade or time."""

from collections.abc import Sequence

import numpy as np

from damstream.alarms.records import Change
from damstream.alarms.settings import Settings
from damstream.alarms.situation import Situation
from damstream.alarms.thresholds import Thresholds
from damstream.alarms.wording import about
from damstream.readings import Arrival, Rows, Scored
from damstream.site import Site
from damstream.site.alarms import Limits
from damstream.stage import Saved
from damstream.table import Floats, Ints
from damstream.times import EARLIEST
from damstream.wording import amount


def limits_at(limits: Limits, level: Floats) -> Floats:
    """High warning, high action, low warning and low action at each reservoir level; NaN where there is none.

    Where the level is unknown, a limit that depends on it is the most lenient that the designer gave.
    """
    table = np.full((len(level), 4), np.nan)
    for column, limit in enumerate(limits.on_value):
        if isinstance(limit, tuple):
            levels, values = np.array(limit).T
            lenient = values.max() if column < 2 else values.min()
            table[:, column] = np.where(np.isnan(level), lenient, np.interp(level, levels, values))
        elif limit is not None:
            table[:, column] = limit
    return table


def limits_passed(limits: Limits, level: Floats, value: Floats) -> list[str]:
    """The worst limit that each value is at or past, such as `high action`, or else nothing."""
    high_warning, high_action, low_warning, low_action = limits_at(limits, level).T
    passed = [value >= high_action, value <= low_action, value >= high_warning, value <= low_warning]
    return [str(name) for name in np.select(passed, ["high action", "low action", "high warning", "low warning"], "")]


class LimitRule(Thresholds):
    def __init__(self, site: Site, settings: Sequence[Settings]) -> None:
        self._site = site
        self._limits = [instrument.limits for instrument in site.instruments.values()]
        super().__init__(settings, [limits.hysteresis for limits in self._limits])
        self._lenient = np.concatenate([limits_at(limits, np.array([np.nan])) for limits in self._limits])
        self._written = {name: repr(each.limits.on_value) for name, each in site.instruments.items()}
        self._changed: list[str] = []
        self._has_limits = ~np.isnan(self._lenient).all(axis=1)
        self._by_level = np.array([limits.depend_on_level for limits in self._limits])

    def judge_again(self, situation: Situation, now: int) -> list[Change]:
        """Apply limits that the site file has just changed to the latest readings: the next may be weeks away."""
        if not self._changed:
            return []
        latest = {self._site.index[name]: situation.latest(name) for name in self._changed if name in self._site.index}
        self._changed = []
        columns = {field: [getattr(seen, field) for seen in latest.values()] for field in ("time", "value", "level")}
        rows = Scored.of(instrument=list(latest), clock=now, seq=-1, arrival=int(Arrival.CORRECTION), **columns)
        return self.step(rows, rows, EARLIEST)

    def save(self) -> Saved:
        return {**super().save(), "limits": self._written, "changed": self._changed}

    def load(self, saved: Saved, former: Ints) -> None:
        super().load(saved, former)
        changed = [name for name, limits in self._written.items() if saved["limits"].get(name, limits) != limits]
        self._changed = sorted({*saved["changed"], *changed})

    def step(self, arrived: Rows, scored: Scored, urgent_until: int) -> list[Change]:
        # An alarm whose limit was taken out of the site file is watched until it has cleared.
        watched = (self._has_limits | (self.held() > 0))[arrived.instrument]
        # A limit that depends on the level is applied once the reading has been given its level.
        now = watched & (~self._by_level[arrived.instrument] | (arrived.arrival >= Arrival.OLD))
        rows = arrived if now.all() else arrived[now]
        thresholds = self._lenient.take(rows.instrument, axis=0)
        if len(waited := np.flatnonzero(self._by_level[scored.instrument])):
            curves = np.empty((len(waited), 4))
            for i in np.unique(scored.instrument[waited]):
                own = scored.instrument[waited] == i
                curves[own] = limits_at(self._limits[i], scored.level[waited[own]])
            rows = Rows.concat([rows, scored[waited]])
            order = np.lexsort((rows.seq, rows.clock))
            rows, thresholds = rows[order], np.concatenate([thresholds, curves])[order]

        changes = []
        for row, high, level, threshold in self.cross(rows, rows.value, thresholds, urgent_until):
            unit = self._site.instruments[self._site.names[rows.instrument[row]]].unit
            value = amount(rows.value[row], unit)
            side, past = ("high", "above") if high else ("low", "below")
            if level:
                message = f"reads {value}, at or {past} the {level} limit of {amount(threshold, unit)}"
                message += "; later readings have been taken" * int(rows.arrival[row] in (Arrival.LATE, Arrival.OLD))
            else:
                message = f"reads {value}, back inside the {side} limits"
            changes.append(about(self._site, rows, row, rule="limit", aspect=side, level=level, message=message))
        return changes
