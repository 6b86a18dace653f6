"""`damstream alarms`: what the operator does from a terminal."""

from typing import Annotated, Literal

import typer

from damstream.cli.shared import (
    By,
    Comment,
    DatabaseOption,
    Instrument,
    SiteFile,
    Until,
    future,
    note,
    open_dam,
    print_csv,
    submit,
    when,
)
from damstream.errors import DamstreamError
from damstream.times import local

app = typer.Typer()
alarms = typer.Typer(help="List, acknowledge and shelve alarms.", no_args_is_help=True)
app.add_typer(alarms, name="alarms")

Action = Annotated[bool, typer.Option("--action", help="Hold back its action alarms too.")]
ShelvedRule = Literal["limit", "rate", "deviation", "drift", "quality", "silence", "model", "overtopping"]


@alarms.command("list")
def list_open(site_file: SiteFile, database: DatabaseOption = None) -> None:
    """Print the open alarms as CSV, worst first."""
    site, store = open_dam(site_file, database)
    print_csv(
        ["id", "level", "instrument", "rule", "raised", "verdict", "acknowledged_by", "shelved_until", "message"],
        (
            [
                *(alarm.id, alarm.level, alarm.instrument, alarm.rule, local(alarm.raised_at, site.zone)),
                *(alarm.verdict, alarm.acknowledged_by, when(alarm.shelved_until, site), alarm.message),
            ]
            for alarm in store.alarms.open(site.id)
        ),
    )


@alarms.command("ack")
def acknowledge(
    site_file: SiteFile,
    alarm_id: Annotated[str, typer.Argument(metavar="ID", help="From the page, or from `alarms list`.")],
    by: By,
    comment: Comment = "",
    database: DatabaseOption = None,
) -> None:
    """Acknowledge an alarm. Repeats and escalation stop, unless it gets worse."""
    from damstream.events import Acknowledge

    site, store = open_dam(site_file, database)
    alarm = next((each for each in store.alarms.open(site.id) if each.id == alarm_id.strip().lower()), None)
    if alarm is None:
        raise DamstreamError(f"{site.id} has no open alarm {alarm_id!r}: see `damstream alarms list`")
    if alarm.acknowledged_by:
        raise DamstreamError(f"{alarm.acknowledged_by} has already acknowledged it")
    command = Acknowledge(alarm=alarm.id, level=alarm.level, by=by, comment=comment)
    submit(store, site, command, f"Acknowledged the {alarm.level} on {alarm.instrument}: {alarm.message}")


@alarms.command()
def shelve(
    site_file: SiteFile,
    instrument: Instrument,
    until: Until,
    by: By,
    rule: Annotated[ShelvedRule | None, typer.Option(help="Only this rule's alarms.")] = None,
    action: Action = False,
    out_of_service: Annotated[
        bool, typer.Option("--out-of-service", help="Also stop counting it as evidence for other alarms.")
    ] = False,
    comment: Comment = "",
    database: DatabaseOption = None,
) -> None:
    """Hold back an instrument's pages until a time. Its alarms are still raised and recorded."""
    from damstream.actions import decisions

    site, store = open_dam(site_file, database)
    end = future(until, site)
    note(decisions.shelve(store, site, instrument, end, by, comment, rule, action, out_of_service).message)


@alarms.command()
def unshelve(
    site_file: SiteFile, instrument: Instrument, by: By, comment: Comment = "", database: DatabaseOption = None
) -> None:
    """End an instrument's shelving now, and put it back in service."""
    from damstream.actions import decisions

    site, store = open_dam(site_file, database)
    note(decisions.unshelve(store, site, instrument, by, comment).message)


@alarms.command()
def audit(site_file: SiteFile, database: DatabaseOption = None) -> None:
    """Print every person's decision as CSV, oldest first."""
    from damstream.report.in_force import decision
    from damstream.storage.journal import COMMANDS

    site, store = open_dam(site_file, database)
    entries = store.journal.entries(site.id, COMMANDS)
    rows = ([local(entry.recorded, site.zone), *decision(entry, site)] for entry in entries)
    print_csv(["time", "by", "decision", "details", "comment"], rows)
