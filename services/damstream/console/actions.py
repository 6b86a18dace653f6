"""What people can change. A form and the JSON API send the same fields; each action answers with an `Outcome`."""

from typing import Annotated

import msgspec

from damstream import events
from damstream.actions import baselines, decisions, fieldwork
from damstream.actions.decisions import Outcome
from damstream.alarms.records import RANK, Level, Rule
from damstream.console.visit import Visit
from damstream.errors import DamstreamError
from damstream.storage.notes import Note
from damstream.times import SECOND, YEAR, parse_duration, parse_time

Time = Annotated[str, msgspec.Meta(description="ISO 8601. Without an offset, it is in the dam's time zone.")]


class Action(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    by: Annotated[str, msgspec.Meta(max_length=100, description="Your name. A login's name takes its place.")] = ""
    comment: Annotated[str, msgspec.Meta(max_length=4000)] = ""

    def perform(self, visit: Visit, subject: str, user: str) -> Outcome:
        """`subject` is an alarm's id or an instrument's name; `user` is whoever is logged in."""
        return self._perform(visit, subject, decisions.named(user or self.by.strip()))

    def _perform(self, visit: Visit, subject: str, by: str) -> Outcome:
        raise NotImplementedError


class Acknowledge(Action, frozen=True, kw_only=True):
    """Stop an alarm's repeats and escalation. `level` is the one that you saw: a rise since then is refused."""

    level: Level

    def _perform(self, visit: Visit, subject: str, by: str) -> Outcome:
        alarm = visit.history(subject)[-1]
        if alarm.state == "cleared":
            return Outcome("This alarm has already cleared.")
        if RANK[alarm.level] > RANK[self.level]:
            raise DamstreamError(f"this alarm has risen to {alarm.level} since you opened it: look at it again")
        if alarm.acknowledged_by:
            return Outcome(f"{alarm.acknowledged_by} has already acknowledged this.")
        done = "Acknowledged. Repeats and escalation stop, unless it gets worse."
        event = events.Acknowledge(alarm=alarm.id, level=self.level, by=by, comment=self.comment)
        return decisions.submit(visit.store, visit.site, by, done, event)


class Shelve(Action, frozen=True, kw_only=True):
    """Hold back an instrument's pages for a `span` such as `8h`. Action alarms still page unless `action` is set."""

    span: str
    rule: Rule | None = None
    action: bool = False
    out_of_service: bool = False

    def _perform(self, visit: Visit, subject: str, by: str) -> Outcome:
        if (span := parse_duration(self.span)) > YEAR:
            raise DamstreamError("an instrument is shelved here for at most a year")
        scope = self.rule, self.action, self.out_of_service
        return decisions.shelve(visit.store, visit.site, subject, visit.now + span, by, self.comment, *scope)


class Unshelve(Action, frozen=True, kw_only=True):
    """End an instrument's shelving, and put it back in service."""

    def _perform(self, visit: Visit, subject: str, by: str) -> Outcome:
        return decisions.unshelve(visit.store, visit.site, subject, by, self.comment)


class HandReading(Action, frozen=True, kw_only=True):
    """A raw reading, checked like any other. With `check`, it is only compared with the automatic value."""

    value: float
    time: Time = ""
    check: bool = False

    def _perform(self, visit: Visit, subject: str, by: str) -> Outcome:
        reading = (visit.site, subject, self.value, _time(visit, self.time), by, self.comment)
        if self.check:
            return Outcome(fieldwork.enter_check(visit.store, *reading))
        return Outcome(fieldwork.enter_reading(visit.store, visit.context.publisher, *reading))


class AddNote(Action, frozen=True, kw_only=True):
    """Keep `comment` as a note on an instrument."""

    time: Time = ""

    def _perform(self, visit: Visit, subject: str, by: str) -> Outcome:
        if not self.comment.strip():
            raise DamstreamError("the note is empty")
        note = Note(instrument=subject, time=_time(visit, self.time), author=by, text=self.comment)
        visit.store.notes.add(visit.site.id, note)
        return Outcome("The note is kept.")


class AcceptLevel(Action, frozen=True, kw_only=True):
    """Take the level that an instrument has held `since` a time as normal, as after a repair. `comment` says why."""

    since: Time

    def _perform(self, visit: Visit, subject: str, by: str) -> Outcome:
        if not self.comment.strip():
            raise DamstreamError("say why the new level is normal: it goes into the audit trail")
        since = _time(visit, self.since)
        return baselines.accept_level(visit.store, visit.site, subject, since, visit.now, by, self.comment)


ON_INSTRUMENT: dict[str, type[Action]] = {
    "shelve": Shelve,
    "unshelve": Unshelve,
    "reading": HandReading,
    "note": AddNote,
    "accept": AcceptLevel,
}


def _time(visit: Visit, text: str) -> int:
    time = parse_time(text, visit.site.zone) if text else visit.now // SECOND * SECOND
    if not -100 * YEAR < time <= visit.now + visit.site.site.clock_tolerance:
        raise DamstreamError(f"{text} is in the future, or too long ago")
    return time
