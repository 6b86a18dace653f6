"""Delivery to one route, tried again until it succeeds."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from damstream.errors import DamstreamError
from damstream.notify.channels import Channel, Undelivered
from damstream.notify.records import Page
from damstream.ops.logs import redact
from damstream.times import MINUTE, SECOND

log = logging.getLogger(__name__)

LONGEST_WAIT = MINUTE
RESTATE_EVERY = MINUTE


class Attempts:
    """Where attempts are noted. This one keeps nothing."""

    def begin(self, page: Page, now: int) -> bool:
        """False if another notifier has delivered the page meanwhile."""
        return True

    def end(self, page: Page, error: str) -> None:
        """With no error, the page was delivered."""


@dataclass(eq=False)
class _Waiting:
    page: Page
    queued: int
    tried: int = 0
    wait: int = 0

    @property
    def topics(self) -> set[str]:
        """Pages that share one keep their order, so that an old all-clear never follows a new alarm."""
        return {self.page.cause, *(subject.instrument for subject in self.page.subjects)}


class Courier:
    """Each has its own thread while it has work, so a mail server that hangs holds up no other route."""

    def __init__(self, channel: Channel, attempts: Attempts, clock: Callable[[], int]) -> None:
        self.channel, self._attempts, self._clock = channel, attempts, clock
        self._queue: deque[_Waiting] = deque()
        self._restated = 0
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()
        self._closed = False

    def add(self, pages: Iterable[Page]) -> None:
        self._queue.extend([_Waiting(page, self._clock()) for page in pages])

    @property
    def failing_for(self) -> int:
        """How long the oldest page that could not be delivered has waited."""
        return max((max(self._clock() - each.queued, 1) for each in self._queue.copy() if each.wait), default=0)

    def dispatch(self, standing: Callable[[], Sequence[Page]] | None = None) -> None:
        """Start on what is due, unless the last round is still under way."""
        with self._starting:
            if self._thread and self._thread.is_alive():
                return
            still_open: Sequence[Page] = ()
            if standing and self.channel.forgets and abs(self._clock() - self._restated) >= RESTATE_EVERY:
                self._restated, still_open = self._clock(), standing()
            if still_open or self._queue:
                self._thread = threading.Thread(target=self._deliver, args=(list(self._queue), still_open), daemon=True)
                self._thread.start()

    def finish(self) -> None:
        """Wait for the round that is under way."""
        with self._starting:
            if self._thread:
                self._thread.join()

    def close(self) -> None:
        """Let an attempt that has begun be recorded, and begin no other."""
        self._closed = True
        self.finish()

    def _deliver(self, queue: list[_Waiting], standing: Sequence[Page]) -> None:
        held: set[str] = set()
        for waiting in _action_first(queue):
            if self._closed:
                return
            now = self._clock()
            if held & waiting.topics or 0 <= now - waiting.tried < waiting.wait or not self._attempt(waiting, now):
                held |= waiting.topics
        if standing and (error := failure(lambda: self.channel.restate(standing, self._clock()))):
            log.warning("Open alarms could not be restated to route %s: %s", standing[0].route, error)

    def _attempt(self, waiting: _Waiting, now: int) -> bool:
        page = waiting.page
        if not self.channel.ready(page, now):
            return True
        if not self._attempts.begin(page, now):
            self._queue.remove(waiting)
            return True
        error = failure(lambda: self.channel.send(page, now))
        self._attempts.end(page, error)
        about = {"site": page.site, "route": page.route, "page": page.id}
        if error:
            waiting.tried, waiting.wait = now, min(2 * waiting.wait or SECOND, LONGEST_WAIT)
            log.error("Could not page route %s, and will try again: %s", page.route, error, extra=about)
        else:
            self._queue.remove(waiting)
            log.info("Paged route %s: %s", page.route, page.title, extra=about)
        return not error


def _action_first(queue: list[_Waiting]) -> list[_Waiting]:
    """Action pages, with the earlier pages that they must follow, and then the rest."""
    urgent: set[_Waiting] = set()
    topics: set[str] = set()
    for waiting in reversed(queue):
        if waiting.page.level == "action" or topics & waiting.topics:
            urgent.add(waiting)
            topics |= waiting.topics
    return sorted(queue, key=lambda waiting: waiting not in urgent)


def failure(send: Callable[[], None]) -> str:
    """Why sending failed, with no secret in it, or else nothing."""
    try:
        send()
    except Exception as error:  # a fault in one of apprise's many plugins must not end this route's retries
        return redact(str(error) if isinstance(error, Undelivered | DamstreamError) else repr(error))
    return ""
