"""Dropping readings that the journal already has, when they are too old for the engine to know."""

from collections.abc import Callable, Iterable

import numpy as np

from damstream.engine import Engine
from damstream.readings import Readings
from damstream.stream.recovery import dated_ahead

Lookup = Callable[[int, int], Iterable[Readings]]
"""Journalled readings, in the site file's order, that include all those between two times."""


def without_old_repeats(engine: Engine, readings: Readings, journalled: Lookup) -> Readings:
    doubtful = engine.admitter.beyond_horizon(readings)
    if not doubtful.any():
        return readings
    times = np.unique(readings.time[doubtful])
    parts = journalled(int(times[0]), int(times[-1]))
    known = Readings.concat([part[np.isin(part.time, times) & ~dated_ahead(engine.site, part)] for part in parts])
    both = Readings.concat([known, readings])
    value = np.where(np.isnan(both.value), np.inf, both.value)
    order = np.lexsort((value, both.instrument, both.time))
    repeat = np.zeros(len(both), bool)
    repeat[order[1:]] = np.all(
        [key[order[1:]] == key[order[:-1]] for key in (value, both.instrument, both.time)], axis=0
    )
    return readings[~(doubtful & repeat[len(known) :])]
