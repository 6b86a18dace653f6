"""A movement that the loads do not explain."""

from collections.abc import Sequence

import numpy as np

from damstream.alarms import suspicion
from damstream.alarms.records import Change
from damstream.alarms.residuals import ResidualRule, Residuals
from damstream.alarms.settings import Settings
from damstream.alarms.wording import about
from damstream.readings import Scored
from damstream.site import Site
from damstream.table import Floats
from damstream.times import DAY, local
from damstream.wording import amount

LOADS_IN_DOUBT = "the loads are in doubt"


class DeviationRule(ResidualRule):
    state: suspicion.Memory

    def __init__(self, site: Site, settings: Sequence[Settings]) -> None:
        self._site, self._settings = site, settings
        self.state = suspicion.Memory.empty(len(site.names))
        rows = [(each.tolerance, each.least_change, each.confirmation, _step_sds(each)) for each in settings]
        self._tuning = suspicion.Tuning(*map(np.array, zip(*rows, strict=True)))

    def step(self, rows: Scored, residuals: Residuals, urgent_until: int) -> tuple[list[Change], suspicion.Findings]:
        n = len(rows)
        event, onset = np.zeros((2, n), np.int64)
        found = suspicion.Findings(event, onset, np.zeros(n), np.zeros(n, bool), np.full(n, np.nan))
        if n:
            suspicion.follow(self.state, self._tuning, residuals, rows.clock <= urgent_until, found)
        return [self._change(rows, row, found, residuals.stale[row]) for row in np.flatnonzero(event).tolist()], found

    def _change(self, rows: Scored, row: int, found: suspicion.Findings, stale: bool) -> Change:
        i, event, size, onset = rows.instrument[row], found.event[row], found.size[row], int(found.onset[row])
        if event == suspicion.CLEARED:
            return about(self._site, rows, row, rule="deviation", level=None, message="back where it is expected")
        unit = self._site.instruments[self._site.names[i]].unit
        moved = f"{amount(abs(size), unit, 3)} {'up' if size > 0 else 'down'}"
        if event == suspicion.WORSE:
            message = f"has moved again, and is now {moved} on where it was before this alarm"
        elif event == suspicion.UNANSWERED:
            message = f"stayed put while its loads leapt, and so is {moved} on what is expected: check the level"
        elif stale:
            message = f"is {moved} on what the last known loads explain: check the level"
        else:
            message = f"has moved {moved} since {local(onset, self._site.zone)}, unexplained by the loads"
        finding = {"level": self._settings[i].deviation, "onset": onset, "worse": bool(event == suspicion.WORSE)}
        cause = LOADS_IN_DOUBT if stale or event == suspicion.UNANSWERED else ""
        return about(self._site, rows, row, rule="deviation", message=message, cause=cause, **finding)


def smallest_step(residuals: Residuals, settings: Settings) -> Floats:
    """At each reading, the step away from the expected value that would just alarm."""
    scale = np.hypot(residuals.prior_sd, suspicion.BAND_SHARE * residuals.band)
    step = _step_sds(settings) / (1 / scale + suspicion.OUTWARD / residuals.band)
    least = settings.tolerance * np.minimum(step, suspicion.OUTSIDE * residuals.band)
    return np.asarray(np.maximum(least, settings.least_change))


def _step_sds(settings: Settings) -> float:
    """Each reading is another chance of a false step, so an instrument read more than weekly needs a clearer one."""
    return float(np.sqrt(suspicion.STEP**2 + 2 * np.log(max(1, 7 * DAY / settings.every))))
