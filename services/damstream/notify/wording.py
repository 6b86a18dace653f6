"""What a page says. The first lines hold what to do, because a phone may show no more."""

from urllib.parse import quote

from damstream.alarms.records import Alarm
from damstream.notify.records import Kind
from damstream.site import Site
from damstream.times import local
from damstream.wording import amount, some_of

ITSELF = "(damstream)"  # in place of an instrument, in alarms about the monitoring itself

_PREFIXES: dict[Kind, str] = {"reminder": "Reminder: ", "escalated": "Not acknowledged: "}
_SINGLES: dict[Kind, tuple[str, str]] = {
    "incident": ("WARNING", "a fault in the monitoring"),
    "test": ("TEST", "this is only a test"),
}
_VERDICTS = {"structure": "the structure", "instrument": "the instrument", "unclear": "unclear"}


def link(console_url: str, site_id: str, alarm: Alarm | None = None) -> str:
    dam = f"{console_url.rstrip('/')}/sites/{quote(site_id, safe='')}"
    return f"{dam}/alarms/{quote(alarm.id, safe='')}" if alarm and alarm.instrument != ITSELF else dam


def title(site: Site, kind: Kind, alarms: list[Alarm]) -> str:
    level, what = _SINGLES.get(kind) or _headline(kind, alarms)
    # A title becomes a mail header, so it is one line.
    return " ".join(f"{_PREFIXES.get(kind, '')}{level} at {site.site.name or site.id}: {what}".split())


def body(site: Site, kind: Kind, alarms: list[Alarm], link: str, page_id: str, *, over: bool = False) -> str:
    """`over`: the alarms have cleared before anybody could be told of them."""
    first, others = alarms[0], alarms[1:]
    lines = [first.message if first.instrument == ITSELF else f"{first.instrument}: {first.message}"]
    if kind == "cleared":
        lines += [f"Cleared {local(first.time, site.zone)}; raised {local(first.raised_at, site.zone)}.", link]
    else:
        when = local(first.reading_time or first.raised_at, site.zone)
        subject = f"a reading of {when}" if first.reading_time else f"something that arose at {when}"
        lines += [
            f"LATE: this is about {subject}, which has only now been processed." if first.late else "",
            "It has cleared since." if over else "",
            _labelled("Do", first.action),
            link,
            *_particulars(site, first),
        ]
    if others:
        lines.append("Also: " + some_of([f"{alarm.instrument} ({alarm.rule})" for alarm in others]))
    return "\n".join(line for line in [*lines, f"Page {page_id}"] if line)


def _headline(kind: Kind, alarms: list[Alarm]) -> tuple[str, str]:
    first = alarms[0]
    level = "ALL CLEAR" if kind == "cleared" else first.level.upper() + (" (late)" if first.late else "")
    if first.instrument == ITSELF:
        return level, "monitoring runs again" if kind == "cleared" else "monitoring has stopped"
    return level, f"{first.instrument} {first.rule}" + (f" and {len(alarms) - 1} more" if len(alarms) > 1 else "")


def _particulars(site: Site, alarm: Alarm) -> list[str]:
    raised = _labelled("Raised", local(alarm.raised_at, site.zone))
    if alarm.instrument == ITSELF:
        return [raised]
    value, expected = _amount(alarm.value, alarm.unit), _amount(alarm.expected, alarm.unit)
    if value and alarm.reading_time is not None:
        value += f" at {local(alarm.reading_time, site.zone)}"
    if expected and alarm.lower is not None and alarm.upper is not None:
        expected += f" (95% band {_amount(alarm.lower)} to {_amount(alarm.upper)})"
    units = {name: site.instruments[name].unit for name in alarm.loads if name in site.instruments}
    loads = ", ".join(f"{name} {_amount(load, units.get(name, ''))}" for name, load in alarm.loads.items())
    return [
        _labelled("Value", value),
        _labelled("Expected", expected),
        _labelled("Loads", loads),
        _labelled("Data grade", alarm.grade or "not graded"),
        _labelled("Likely source", _VERDICTS[alarm.verdict] if alarm.evidence else ""),
        *(f"- {evidence}" for evidence in alarm.evidence),
        _labelled("Failure mode", alarm.failure_mode),
        raised,
        _labelled("Acknowledged by", alarm.acknowledged_by),
    ]


def _labelled(label: str, text: str) -> str:
    return f"{label}: {text}" if text else ""


def _amount(number: float | None, unit: str = "") -> str:
    return "" if number is None else amount(number, unit)
