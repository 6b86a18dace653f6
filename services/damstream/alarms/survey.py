"""After an earthquake or in a flood: how far has each instrument moved, and which have not been read?"""

from typing import NamedTuple

import numpy as np

from damstream.results import Record
from damstream.site import Site
from damstream.times import DAY
from damstream.wording import known


class Shift(NamedTuple):
    instrument: str
    unit: str
    before: float | None  # the last reading before the event, whatever its flag
    after: float | None  # the latest reading since
    change: float | None
    unexplained: float | None  # the change less what the loads account for
    read_at: int | None


def survey(site: Site, record: Record, since: int) -> list[Shift]:
    """Those not yet read come first, and then the site file's order."""
    shifts = []
    for name, instrument in site.instruments.items():
        for reach in (3 * instrument.every, max(30 * DAY, 10 * instrument.every)):  # the first is far quicker to read
            rows = record.readings(name, since - reach)
            read = np.flatnonzero(~np.isnan(rows.value))
            if earlier := int(rows.time[read].searchsorted(since)):
                break
        before, after = read[:earlier][-1:], read[earlier:][-1:]
        change = rows.value[after] - rows.value[before]
        figures = (
            rows.value[before],
            rows.value[after],
            change,
            change - (rows.expected[after] - rows.expected[before]),
        )
        first, last, moved, unexplained = (known(figure[0]) if len(figure) else None for figure in figures)
        read_at = int(rows.time[after[0]]) if len(after) else None
        shifts.append(Shift(name, instrument.unit, first, last, moved, unexplained, read_at))
    return sorted(shifts, key=lambda shift: shift.read_at is not None)
