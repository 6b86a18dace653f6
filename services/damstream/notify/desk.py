"""One dam's paging: the outbox, through the planner, into the page log, and out by the couriers."""

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from damstream.alarms.records import Alarm
from damstream.console.settings import Settings
from damstream.notify.channels import Shadow
from damstream.notify.courier import Attempts, Courier
from damstream.notify.plan import SHADOW_ROUTES, Planner
from damstream.notify.records import Page
from damstream.notify.routing import channel_of, routes_of
from damstream.site import Site
from damstream.storage import Store
from damstream.storage.database import DatabaseUnavailable
from damstream.storage.pages import PageLog
from damstream.storage.store import Incident

log = logging.getLogger(__name__)


def console_url() -> str:
    return os.environ.get("DAMSTREAM_CONSOLE_URL") or Settings.from_environment(os.environ).link


class Post:
    """A dam's couriers, one for each route."""

    def __init__(self, site: Site, attempts: Attempts, clock: Callable[[], int], *, shadow: bool) -> None:
        self.routes = SHADOW_ROUTES if shadow else routes_of(site)
        self.couriers = {
            name: Courier(Shadow() if shadow else channel_of(route, os.environ), attempts, clock)
            for name, route in self.routes.items()
        }

    @property
    def behind(self) -> list[str]:
        return [name for name, courier in self.couriers.items() if courier.failing_for]

    def dispatch(self, pages: Sequence[Page], planner: Planner) -> None:
        for name, courier in self.couriers.items():
            courier.add(page for page in pages if page.route == name)
            courier.dispatch(partial(planner.standing, name))

    def close(self) -> None:
        for courier in self.couriers.values():
            courier.close()


class DurableAttempts(Attempts):
    """Delivery goes on while the state database is down, and the outcomes are written once it is back."""

    def __init__(self, pages: PageLog) -> None:
        self._pages = pages
        self._unwritten: list[Callable[[], object]] = []

    def begin(self, page: Page, now: int) -> bool:
        if not self._unwritten:
            with suppress(DatabaseUnavailable):
                return self._pages.begin(page, now)
        self._unwritten.append(partial(self._pages.begin, page, now))
        return True

    def end(self, page: Page, error: str) -> None:
        if not self._unwritten:
            with suppress(DatabaseUnavailable):
                return self._pages.end(page, error)
        return self._unwritten.append(partial(self._pages.end, page, error))

    def catch_up(self) -> None:
        while self._unwritten:
            self._unwritten[0]()
            del self._unwritten[0]


class Desk:
    def __init__(self, store: Store, site: Site, clock: Callable[[], int], *, shadow: bool) -> None:
        self.site, self._store, self._clock = site, store, clock
        self._pages = PageLog(store.database, site.id, shadow=shadow)
        self._attempts = DurableAttempts(self._pages)
        self.post = Post(site, self._attempts, clock, shadow=shadow)
        self._handed = 0  # the number of the last page given to the couriers
        self._in_doubt = False
        self._load()

    def step(self, own: Sequence[Alarm] = (), incidents: Sequence[Incident] | None = None) -> None:
        """Page what is new in the outbox, the notifier's `own` alarms, and what has fallen due."""
        self._attempts.catch_up()
        if self._in_doubt:
            self._load()
        self._in_doubt = True  # until what the planner remembers is known to be what the database holds
        progress, now, changes = self._progress, self._clock(), list(own)
        while batch := self._store.alarms.after(self.site.id, progress.position):
            progress.position = batch[-1][0]
            changes += [alarm for _, alarm in batch]
        planned = self.planner.step(changes, now, self.post.behind)
        if incidents is not None:
            planned += self.planner.report({incident.id: incident.text for incident in incidents}, now)
        if changes or planned:
            self._pages.save(progress, planned, now)
        self.post.dispatch(self._new_pages() if planned else (), self.planner)
        self._in_doubt = False

    def retry(self) -> None:
        """Go on with the pages in hand, which needs no database."""
        for courier in self.post.couriers.values():
            courier.dispatch()

    def close(self) -> None:
        self.post.close()
        self._attempts.catch_up()

    def _load(self) -> None:
        self._progress = self._pages.progress()
        self.planner = Planner(self.site, self.post.routes, console_url(), self._progress.calls)
        self.post.dispatch(self._new_pages(), self.planner)
        self._in_doubt = False

    def _new_pages(self) -> list[Page]:
        waiting = self._pages.waiting(after=self._handed)
        for page in (each.page for each in waiting if each.page.route not in self.post.routes):
            self._pages.drop(page, "its route was taken out of the site file")
            log.error("A page for the former route %s was never delivered: %s", page.route, page.title)
        self._handed = waiting[-1].number if waiting else self._handed
        return [each.page for each in waiting]
