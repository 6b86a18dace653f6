"""`damstream mode`: earthquakes, floods and first fillings."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from damstream.cli.shared import (
    By,
    Comment,
    DatabaseOption,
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
from damstream.times import local, parse_time, wall_clock

if TYPE_CHECKING:
    from damstream.site import Site
    from damstream.storage import Store

app = typer.Typer()
mode = typer.Typer(help="Earthquake, flood and filling modes.", no_args_is_help=True)
app.add_typer(mode, name="mode")

Mode = Annotated[Literal["earthquake", "flood", "filling"], typer.Argument(case_sensitive=False)]


@mode.command("start")
def start_mode(
    site_file: SiteFile,
    name: Mode,
    until: Until,
    by: By,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="When the event began. The default is now.")] = None,
    comment: Comment = "",
    database: DatabaseOption = None,
) -> None:
    """Until a time, let one reading raise any alarm, and freeze training."""
    from damstream.events import SetMode

    site, store = open_dam(site_file, database)
    began, end = parse_time(since, site.zone) if since else wall_clock(), future(until, site)
    if began > wall_clock() + site.site.clock_tolerance:
        raise DamstreamError(f"--since {since} is in the future")
    if since:  # A mode that is only extended keeps its beginning.
        _end(store, site, name, by, comment, "Ended the earlier one.")
    command = SetMode(mode=name, since=began, until=end, by=by, comment=comment)
    submit(store, site, command, f"In {name} mode until {local(end, site.zone)}. See `damstream mode changes`.")


@mode.command("end")
def end_mode(site_file: SiteFile, name: Mode, by: By, comment: Comment = "", database: DatabaseOption = None) -> None:
    """End a mode now."""
    site, store = open_dam(site_file, database)
    if not _end(store, site, name, by, comment, f"Ended {name} mode."):
        raise DamstreamError(f"{site.id} is not in {name} mode")


@mode.command()
def changes(
    site_file: SiteFile,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="The default is when the mode began.")] = None,
    database: DatabaseOption = None,
) -> None:
    """Print each instrument's change since the event as CSV. Those not yet read come first."""
    from damstream.alarms.survey import Shift, survey

    site, store = open_dam(site_file, database)
    onsets = [alarm.onset for alarm in store.alarms.open(site.id) if alarm.aspect == "mode" and alarm.onset is not None]
    if not since and not onsets:
        raise DamstreamError("no mode is set: give the time of the event with --since")
    began = parse_time(since, site.zone) if since else max(onsets)
    shifts = survey(site, store.record(site), began)
    unread = sum(shift.read_at is None for shift in shifts)
    note(f"{unread} of {len(shifts)} instruments have not been read since {local(began, site.zone)}.")
    rounded = ([*shift[:2], *(x and round(x, 6) for x in shift[2:-1]), when(shift.read_at, site)] for shift in shifts)
    print_csv(Shift._fields, rounded)


def _end(store: "Store", site: "Site", name: Mode, by: str, comment: str, done: str) -> bool:
    """End a mode, and return whether it was set."""
    from damstream.events import SetMode

    if was_set := any(alarm.instrument == f"{name} mode" for alarm in store.alarms.open(site.id)):
        submit(store, site, SetMode(mode=name, since=0, until=0, by=by, comment=comment), done)
    return was_set
