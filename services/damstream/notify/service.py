"""The `notify` service. One thread follows the database; another needs none, and pages when the first cannot."""

import logging
import os
import threading
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress

from damstream.errors import DamstreamError
from damstream.notify.channels import Undelivered, request
from damstream.notify.courier import Attempts
from damstream.notify.desk import Desk, Post, console_url
from damstream.notify.plan import Planner
from damstream.notify.routing import check_routes, routes_of
from damstream.notify.watchdog import DATABASE, PROCESSOR, ProcessorWatch, stopped
from damstream.site import Site
from damstream.storage.database import DatabaseUnavailable
from damstream.storage.pages import unpaged
from damstream.stream.context import Context
from damstream.times import DAY, MINUTE, SECOND, steady_clock

log = logging.getLogger(__name__)

HEARTBEAT_URL_ENV = "DAMSTREAM_HEARTBEAT_URL"
TURN_SECONDS = 0.2
LEASE = 15 * SECOND
DATABASE_PATIENCE = MINUTE
ROUTE_PATIENCE = 5 * MINUTE
OLDEST_INCIDENT = 4 * DAY  # long enough for a route that is off over a long weekend


def check(context: Context) -> None:
    console_url()
    if not (os.environ.get(HEARTBEAT_URL_ENV) or "http://").startswith(("http://", "https://")):
        raise DamstreamError(f"{HEARTBEAT_URL_ENV} is an address that starts with https:// or http://")
    for site in context.sites().values():
        check_site(context, site)


def check_site(context: Context, site: Site) -> None:
    if not context.shadow:
        check_routes(site, os.environ)


def serve(context: Context) -> None:
    notifier = Notifier(context)
    follower = threading.Thread(target=_repeat, args=(context, notifier.follow), name="outbox", daemon=True)
    follower.start()
    _repeat(context, notifier.guard)
    follower.join(5)
    with suppress(DatabaseUnavailable):
        notifier.close()


def _repeat(context: Context, turn: Callable[[], None]) -> None:
    while not context.stop.wait(TURN_SECONDS):
        try:
            turn()
        except Exception as error:  # to start afresh would also reset the clock by which this gets paged
            log.error("notify: %s", error, exc_info=not isinstance(error, DamstreamError))
            context.beat("notify", str(error))
            context.stop.wait(1)


class Notifier:
    def __init__(self, context: Context, steady: Callable[[], int] = steady_clock) -> None:
        self._context, self._steady = context, steady
        self.desks: dict[str, Desk] = {}
        self._watch = ProcessorWatch()
        self.alerts: dict[Hashable, tuple[Planner, Post]] = {}  # about the database, and so kept in memory
        self._stalled: list[str] = []
        self._problem = ""
        self._worked = steady()
        self._renewed = self._pinged = self._surveyed = -DAY

    def follow(self) -> None:
        """One turn of paging from the database."""
        context, steady = self._context, self._steady()
        try:
            if self._problem or steady - self._renewed >= min(LEASE // 3, self._patience() // 3):
                self._take_desks()
                self._renewed = steady
            if steady - self._surveyed >= SECOND:
                self._survey(steady)
                self._surveyed = steady
            elif self.desks:
                for site_id in unpaged(context.store.database, shadow=context.shadow) & self.desks.keys():
                    self.desks[site_id].step()
        except Exception as error:
            self._problem = str(error)
            raise
        if self._steady() - self._worked >= self._patience():
            self._watch.excuse()
        self._problem, self._worked = "", self._steady()
        longest = max(self._failing().values(), default=0)
        context.beat("notify", self._failing_routes(), list(self.desks), failing_seconds=longest / SECOND)

    def guard(self) -> None:
        """One turn of watching over the other thread."""
        context, steady = self._context, self._steady()
        down = steady - self._worked >= self._patience()
        unwatched = _audiences(context.sites().values()) if down else {}
        for audience in unwatched.keys() - self.alerts.keys():
            site = unwatched[audience][0]
            post = Post(site, Attempts(), context.clock, shadow=context.shadow)
            self.alerts[audience] = Planner(site, post.routes, console_url()), post
        for audience, (planner, post) in self.alerts.items():
            dams = [site.id for site in unwatched.get(audience, ())]
            changes = stopped(planner, DATABASE, dams, self._problem or "It does not answer.", context.clock())
            post.dispatch(planner.step(changes, context.clock(), post.behind), planner)
        for desk in list(self.desks.values()):
            desk.retry()
        all_well = self.desks and not (down or self._stalled or self._failing_routes())
        if all_well and not context.shadow and steady - self._pinged >= MINUTE:
            self._pinged = steady
            _ping()

    def close(self) -> None:
        for site_id, desk in list(self.desks.items()):
            desk.close()
            self._hold(site_id, 0)

    def _take_desks(self) -> None:
        """Only one notifier at a time pages for a dam; any other stands by."""
        context = self._context
        for site in context.sites().values():
            held = self._hold(site.id, LEASE)
            if site.id in self.desks and not (held and self.desks[site.id].site is site):
                self.desks[site.id].close()
                del self.desks[site.id]
            if held and site.id not in self.desks:
                self.desks[site.id] = Desk(context.store, site, context.clock, shadow=context.shadow)

    def _hold(self, site_id: str, span: int) -> bool:
        context = self._context
        name = f"{'shadow' if context.shadow else 'notify'}/{site_id}"
        return context.store.leases.hold(name, context.worker, context.clock(), span)

    def _survey(self, steady: int) -> None:
        """Page what has fallen due, a processor that has stopped, and incidents."""
        store, now = self._context.store, self._context.clock()
        self._watch.see(store.heartbeats(), steady)
        incidents = [incident for incident in store.incidents() if now - incident.time < OLDEST_INCIDENT]
        stalled: list[str] = []
        for sites in _audiences(desk.site for desk in self.desks.values()).values():
            desks = [self.desks[site.id] for site in sites]
            speaker = next((desk for desk in desks if desk.planner.open_alarm(PROCESSOR)), desks[0])
            raised = bool(speaker.planner.open_alarm(PROCESSOR))
            dams = [site.id for site in sites if self._watch.stalled(site, steady, unless_seen=raised)]
            stalled += dams
            why = self._watch.problems.get(dams[0], "") if dams else ""
            for desk in desks:
                own = stopped(desk.planner, PROCESSOR, dams, why, now) if desk is speaker else []
                about = (desk.site.id, "") if desk is desks[0] else (desk.site.id,)
                desk.step(own, [incident for incident in incidents if incident.site in about])
        self._stalled = stalled

    def _patience(self) -> int:
        return min([DATABASE_PATIENCE, *(site.notify.stalled_after for site in self._context.sites().values())])

    def _failing(self) -> dict[str, int]:
        return {
            f"{name} of {desk.site.id}": courier.failing_for
            for desk in list(self.desks.values())
            for name, courier in desk.post.couriers.items()
        }

    def _failing_routes(self) -> str:
        failing = [route for route, span in self._failing().items() if span >= ROUTE_PATIENCE]
        return f"pages are not getting through to route {', '.join(failing)}" if failing else ""


def _audiences(sites: Iterable[Site]) -> dict[Hashable, list[Site]]:
    """Dams that page the same people: one fault that stops them all is one page."""
    groups: dict[Hashable, list[Site]] = {}
    for site in sorted(sites, key=lambda site: site.id):
        groups.setdefault((site.site.timezone, *routes_of(site).items()), []).append(site)
    return groups


def _ping() -> None:
    """Tell an outside dead-man service that an alarm would reach somebody now."""
    if url := os.environ.get(HEARTBEAT_URL_ENV):
        try:
            request("GET", url)
        except Undelivered as error:
            log.warning("The dead-man service was not reached: %s", error)
