"""How rules put a finding into words."""

from typing import Any

from damstream.alarms.records import Change
from damstream.readings import Rows
from damstream.site import Site
from damstream.wording import known


def about(site: Site, rows: Rows, row: int, **finding: Any) -> Change:
    """A change that one reading brought about."""
    return Change(
        clock=int(rows.clock[row]),
        seq=int(rows.seq[row]),
        instrument=site.names[rows.instrument[row]],
        reading_time=int(rows.time[row]),
        value=known(rows.value[row]),
        **finding,
    )
