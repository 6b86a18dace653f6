"""What devices publish over MQTT, as our messages."""

import math
from datetime import UTC, datetime

from damstream.errors import DamstreamError
from damstream.ingest import words
from damstream.ingest.formats.jsonlines import decode, flatten
from damstream.ingest.grid import cell_text
from damstream.ingest.names import Names
from damstream.ingest.notes import quoted
from damstream.ingest.numbers import is_missing, spelt
from damstream.ingest.stamps import parse_clock, parse_count, split_stamp
from damstream.stream.messages import MAX_MESSAGE_BYTES, VALUES_PER_SCAN, Scan, encode
from damstream.times import from_datetime, to_datetime


def messages_in(topic: str, payload: bytes, received: int | None, names: Names) -> list[bytes]:
    """A payload is a number, a JSON record or a list of records. One with no time is dated `received`, if known.

    Readings of instruments that the site lacks are passed on: the processor keeps them until they are declared.
    """
    if len(payload) > MAX_MESSAGE_BYTES:
        raise DamstreamError(f"a message is at most {MAX_MESSAGE_BYTES:,} bytes")
    content = decode(payload)
    if content is None and payload.strip() != b"null":
        raise DamstreamError("neither a number nor JSON")
    scans: list[Scan] = []
    for item in content if isinstance(content, list) else [content]:
        for typed in flatten(item if isinstance(item, dict) else {"value": item}):
            record = {key: cell_text(cell) for key, cell in typed.items()}
            if record.pop("site", names.site.id) != names.site.id:
                raise DamstreamError(f"the message is not for site {names.site.id!r}")
            time = _time(record, received, names)
            for name, value in _values(topic, record, names).items():
                last = scans[-1] if scans else None
                if not last or last.time != time or name in last.values or len(last.values) == VALUES_PER_SCAN:
                    scans.append(last := Scan(names.site.id, time, {}))
                last.values[name] = value
    if not scans:
        raise DamstreamError("the message holds no reading")
    return [encode(scan) for scan in scans]


def _take(record: dict[str, str], vocabulary: words.Vocabulary) -> list[str]:
    return [record.pop(key) for key in list(record) if vocabulary.names(key)]


def _time(record: dict[str, str], received: int | None, names: Names) -> datetime:
    if not (texts := _take(record, words.TIME)):
        if received is None:
            raise DamstreamError("a retained message has no time, so it could be of any age")
        return to_datetime(received)
    parts = [split_stamp(text) for text in texts]  # the date and the clock time may have a key each
    day = parse_count(next((date for date, _ in parts if date), ""))
    clock = parse_clock(next((clock for _, clock in parts if clock), "0:00"))
    start = day.meanings.get("", day.meanings.get(names.site.files.date_order or ""))
    if start is None or clock is None or clock.zone:
        raise DamstreamError(f"{quoted(texts[0])} is not a time: send ISO 8601 or Unix time, or set date_order")
    if day.utc or clock.offset is not None:
        return to_datetime(start + clock.since_midnight - (clock.offset or 0))
    local = to_datetime(start + clock.since_midnight).replace(tzinfo=names.site.files.zone(names.site.zone))
    # Of the hour that comes twice in autumn, the pass that is nearer to the time of receipt.
    passes = (local.replace(fold=fold).astimezone(UTC) for fold in (0, 1))
    return min(passes, key=lambda moment: abs(from_datetime(moment) - (received or 0)))


def _values(topic: str, record: dict[str, str], names: Names) -> dict[str, float | None]:
    owners = [record.pop(key) for key in list(record) if words.INSTRUMENT.names(key) and names.find(key) is None][:1]
    sources = owners or [topic, topic.rpartition("/")[2]]
    values = {}
    for key, text in record.items():
        spellings = sources if words.VALUE.names(key) else [*(f"{source} {key}" for source in sources), key]
        found = next((index for name in spellings if (index := names.find(name)) is not None), None)
        number = spelt(text, ".")
        if number is None and not is_missing(text):
            if found is None:
                continue  # a label, such as the unit or the device's model
            raise DamstreamError(f"{quoted(text)} is not a number")
        name = names.site.names[found] if found is not None else spellings[0]
        values[name] = number if number is not None and math.isfinite(number) else None
    return values
