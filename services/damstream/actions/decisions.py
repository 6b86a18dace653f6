"""Handing a person's decision to a dam's processor."""

import msgspec

from damstream.alarms.records import Rule
from damstream.errors import DamstreamError
from damstream.events import Event, Shelve
from damstream.site import Site
from damstream.storage import Store
from damstream.times import local

WAIT_SECONDS = 5.0


class Outcome(msgspec.Struct, frozen=True):
    """What is not yet `applied` is saved, and takes effect when the dam is next processed."""

    message: str
    applied: bool = True


def named(by: str) -> str:
    if not by.strip():
        raise DamstreamError("give your name: it goes into the audit trail")
    return by


def submit(store: Store, site: Site, by: str, done: str, *events: Event) -> Outcome:
    """`done` is what to say once the events have taken effect."""
    named(by)
    for event in events[:-1]:
        store.submit(site.id, event, by=by)
    if store.submit(site.id, events[-1], by=by, wait_seconds=WAIT_SECONDS):
        return Outcome(done)
    return Outcome("Saved, but not yet in effect: this dam is not being processed, or processing is behind.", False)


def shelve(
    store: Store,
    site: Site,
    name: str,
    until: int,
    by: str,
    comment: str,
    rule: Rule | None,
    action: bool,
    out_of_service: bool,
) -> Outcome:
    site.instrument(name)
    event = Shelve(
        instrument=name, until=until, rule=rule, action=action, out_of_service=out_of_service, by=by, comment=comment
    )
    rest = "" if action else " Its action alarms still page."
    return submit(store, site, by, f"Shelved {name} until {local(until, site.zone)}.{rest}", event)


def unshelve(store: Store, site: Site, name: str, by: str, comment: str) -> Outcome:
    site.instrument(name)
    return submit(
        store, site, by, f"{name} is not shelved now.", Shelve(instrument=name, until=0, by=by, comment=comment)
    )
