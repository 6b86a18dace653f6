"""What each screen says. The pages show these, and the API returns them."""

from typing import Any

import msgspec

from damstream.alarms.records import Alarm
from damstream.console.health import Health, health
from damstream.console.standing import Standing, concern, standings
from damstream.console.visit import Visit
from damstream.events import Shelve
from damstream.forecast.model import Description, describe
from damstream.forecast.outlook import Ahead
from damstream.quality.explain import explain
from damstream.quality.records import FACTORS
from damstream.storage.notes import Note
from damstream.storage.pages import PageLog
from damstream.wording import known


class DamSummary(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    name: str
    timezone: str
    open_alarms: dict[str, int]
    unanswered: int
    health: Health


class Overview(msgspec.Struct, frozen=True, kw_only=True):
    """Alarms and instruments come worst first."""

    time: int
    alarms: list[Alarm]
    instruments: list[Standing]
    unwatched_failure_modes: list[str]
    overtopping: dict[str, Any] | None
    carbonation: list[dict[str, Any]]
    health: Health


class Trust(msgspec.Struct, frozen=True, kw_only=True):
    """The latest grade's factors and class probabilities, what drove it, and what to do about it."""

    time: int
    factors: dict[str, float | None]
    probabilities: dict[str, float | None]
    reason: str
    advice: str


class InstrumentView(msgspec.Struct, frozen=True, kw_only=True):
    standing: Standing
    trust: Trust | None
    alarms: list[Alarm]
    shelves: list[Shelve]
    notes: list[Note]


class ModelView(msgspec.Struct, frozen=True, kw_only=True):
    """The model in force, and its latest forecast for the days ahead."""

    version: int
    provisional: bool
    about: Description
    outlook: list[Ahead]


class PageSent(msgspec.Struct, frozen=True, kw_only=True):
    time: int
    route: str
    kind: str
    state: str


class AlarmView(msgspec.Struct, frozen=True, kw_only=True):
    """`alarm` is the last of `history`. `instrument` is null where the subject is not one, such as a failure mode."""

    alarm: Alarm
    history: list[Alarm]
    pages: list[PageSent]
    same_cause: list[Alarm]
    instrument: InstrumentView | None
    neighbours: list[Standing]


def dam_summary(visit: Visit) -> DamSummary:
    levels = [alarm.level for alarm in visit.open_alarms]
    return DamSummary(
        id=visit.site.id,
        name=visit.site.site.name or visit.site.id,
        timezone=visit.site.site.timezone,
        open_alarms={level: levels.count(level) for level in ("action", "warning", "notice")},
        unanswered=sum(alarm.pages for alarm in visit.open_alarms),
        health=health(visit),
    )


def overview(visit: Visit) -> Overview:
    crest = visit.latest.overtopping
    return Overview(
        time=visit.now,
        alarms=visit.open_alarms,
        instruments=sorted(standings(visit, visit.site.names), key=concern),
        unwatched_failure_modes=[alarm.instrument for alarm in visit.open_alarms if alarm.aspect == "coverage"],
        overtopping={name: column[-1].item() for name, column in crest.columns().items()} if len(crest) else None,
        carbonation=visit.store.job_table("carbonation", visit.site.id).rows,
        health=health(visit),
    )


def instrument_view(visit: Visit, name: str) -> InstrumentView:
    visit.instrument(name)
    return InstrumentView(
        standing=standings(visit, [name])[0],
        trust=_trust(visit, name),
        alarms=visit.alarms_on.get(name, []),
        shelves=visit.shelves.get(name, []),
        notes=visit.store.notes.between(visit.site.id, instrument=name)[::-1],
    )


def model_view(visit: Visit, name: str) -> ModelView | None:
    visit.instrument(name)
    if not (entries := list(visit.store.journal.entries(visit.site.id, ["ModelActivated"], subject=name))):
        return None
    about = describe(entries[-1].content.model)
    outlook = visit.store.job_table("outlook", visit.site.id)
    ahead = [Ahead(**row) for row in outlook.rows if row["instrument"] == name and row["time"] > visit.now]
    return ModelView(version=len(entries), provisional=about.provisional, about=about, outlook=ahead)


def alarm_view(visit: Visit, alarm_id: str) -> AlarmView:
    history, site = visit.history(alarm_id), visit.site
    alarm = history[-1]
    deliveries = PageLog(visit.store.database, site.id).since(alarm.raised_at)
    failure_mode = site.failure_modes.get(alarm.instrument) if alarm.aspect == "coverage" else None
    neighbours = failure_mode.instruments if failure_mode else alarm.neighbours
    return AlarmView(
        alarm=alarm,
        history=history,
        pages=[
            PageSent(time=each.tried or each.planned, route=each.page.route, kind=each.page.kind, state=each.state)
            for each in deliveries
            if alarm.id in each.page.alarms
        ],
        same_cause=[other for other in visit.open_alarms if other.cause == alarm.cause and other.id != alarm.id],
        instrument=instrument_view(visit, alarm.instrument) if alarm.instrument in site.instruments else None,
        neighbours=standings(visit, [name for name in neighbours if name in site.instruments]),
    )


def _trust(visit: Visit, name: str) -> Trust | None:
    quality = visit.latest.quality[visit.latest.quality.instrument == visit.site.index[name]]
    if not len(quality):
        return None
    explanation = explain(quality, 0, visit.store.journal.grader(visit.site.id))
    return Trust(
        time=int(quality.time[0]),
        factors={factor: known(getattr(quality, factor)[0]) for factor in FACTORS},
        probabilities={"A": known(quality.p_a[0]), "B": known(quality.p_b[0]), "C": known(quality.p_c[0])},
        reason=explanation.sentence,
        advice=explanation.advice,
    )
