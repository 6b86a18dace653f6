"""The screens. They are plain HTML with forms and no script, so any phone can use them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Annotated, Any, Literal
from urllib.parse import quote, unquote

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from damstream.actions.decisions import Outcome
from damstream.alarms.records import Alarm
from damstream.alarms.survey import survey
from damstream.console import actions, charts, views
from damstream.console.access import COOKIE, LOGGED_IN, LOGIN_LASTS, Access, User
from damstream.console.health import health
from damstream.console.series import SPANS, InPeriod
from damstream.console.standing import STALE, STATES
from damstream.console.visit import AtDam, Visit, root_of, visits
from damstream.quality.schedule import period_at
from damstream.readings import flag_names
from damstream.report.episodes import episodes
from damstream.report.hazards import hazard_sheets
from damstream.report.markup import templates
from damstream.times import SECOND, YEAR

FIRST_ROWS = 200
_NAME, _OUTCOME = "damstream_name", "damstream_outcome"

public = APIRouter()
router = APIRouter(dependencies=[LOGGED_IN])


def render(request: Request, template: str, status: int = 200, visit: Visit | None = None, **values: Any) -> Response:
    applied, _, outcome = unquote(request.cookies.get(_OUTCOME, "")).partition(" ")
    text = (
        templates("damstream.console")
        .get_template(template)
        .render(
            visit=visit,
            root=root_of(request),
            user=getattr(request.state, "user", ""),
            last_name=unquote(request.cookies.get(_NAME, "")),
            outcome=Outcome(outcome, applied == "True"),
            stale_states=STALE,
            **values,
        )
    )
    response = HTMLResponse(text, status)
    if outcome:
        response.delete_cookie(_OUTCOME)
    return response


async def _form(request: Request) -> dict[str, str]:
    """The fields that were filled in."""
    return {key: value for key, value in (await request.form()).items() if isinstance(value, str) and value}


Form = Annotated[dict[str, str], Depends(_form)]


@public.get("/login")
def login_page(request: Request, then: str = "") -> Response:
    return render(request, "login.html", then=then, refused=False)


@public.post("/login")
def log_in(request: Request, form: Form) -> Response:
    access: Access = request.app.state.access
    then = form.get("then", "")
    if (token := access.log_in(request, form.get("name", "").strip(), form.get("password", ""))) is None:
        return render(request, "login.html", 403, then=then, refused=True)
    response = RedirectResponse(root_of(request) + (then if then.startswith("/sites/") else "/"), 303)
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(COOKIE, token, LOGIN_LASTS // SECOND, httponly=True, secure=secure)
    return response


@public.post("/logout")
def log_out(request: Request) -> Response:
    request.app.state.access.log_out(request)
    return RedirectResponse(f"{root_of(request)}/login", 303)


@router.get("/")
@router.get("/sites")
def dams(request: Request) -> Response:
    here = list(visits(request).values())
    if len(here) == 1:
        return RedirectResponse(here[0].link, 303)
    return render(request, "dams.html", dams=[(visit.link, views.dam_summary(visit)) for visit in here])


@router.get("/sites/{site:path}/alarms/{alarm_id}")
def alarm(request: Request, visit: AtDam, alarm_id: str) -> Response:
    view = views.alarm_view(visit, alarm_id)
    onset = view.alarm.onset if view.alarm.aspect == "mode" else None
    return render(
        request,
        "alarm.html",
        visit=visit,
        view=view,
        health=health(visit),
        charts=charts.of_alarm(visit, view),
        shifts=[] if onset is None else survey(visit.site, visit.record, onset),
    )


@router.post("/sites/{site:path}/alarms/{alarm_id}/{verb}")
def act_on_alarm(visit: AtDam, alarm_id: str, verb: str, form: Form, user: User) -> Response:
    named = visit.history(alarm_id)[-1]
    if verb == "acknowledge":
        return _perform(actions.Acknowledge, form, visit, alarm_id, user, visit.alarm_link(named))
    return _perform(
        _action(visit, named.instrument, verb), form, visit, named.instrument, user, visit.alarm_link(named)
    )


@router.get("/sites/{site:path}/history")
def past_alarms(request: Request, visit: AtDam, name: str | None = None, everything: bool = False) -> Response:
    if name is not None:
        visit.instrument(name)
    found = episodes(visit.store.alarms.between(visit.site.id, instrument=name))
    found.sort(key=lambda episode: -episode.worst.raised_at)
    shown = found if everything else found[:FIRST_ROWS]
    return render(request, "history.html", visit=visit, health=health(visit), name=name, shown=shown, total=len(found))


@router.get("/sites/{site:path}/instrument")
def instrument(request: Request, series: InPeriod) -> Response:
    visit, model = series.visit, views.model_view(series.visit, series.name)
    return render(
        request,
        "instrument.html",
        visit=visit,
        view=views.instrument_view(visit, series.name),
        instrument=visit.instrument(series.name),
        health=health(visit),
        every=period_at(visit.instrument(series.name), visit.now),
        series=series,
        model=model,
        charts=charts.of_instrument(series, model.outlook if model else []),
        query=request.url.query,
        dates={key: request.query_params.get(key, "") for key in ("start", "end")},
        spans=SPANS,
        flag_names=flag_names,
    )


@router.get("/sites/{site:path}/instrument/{table}.csv")
def download(series: InPeriod, table: Literal["readings", "quality"]) -> Response:
    file_name = quote(f"{series.name} {table}.csv", safe="")
    return Response(
        series.csv(series.readings() if table == "readings" else series.grades()),
        media_type="text/csv",
        headers={"Content-Disposition": f"attachment; filename*=UTF-8''{file_name}"},
    )


@router.post("/sites/{site:path}/instrument/{verb}")
def act_on_instrument(visit: AtDam, name: str, verb: str, form: Form, user: User) -> Response:
    return _perform(_action(visit, name, verb), form, visit, name, user, visit.instrument_link(name) or visit.link)


# A dam's id may hold slashes, so this comes last.
@router.get("/sites/{site:path}")
def overview(request: Request, visit: AtDam, find: str = "", only: str = "", everything: bool = False) -> Response:
    view, words = views.overview(visit), find.casefold().split()

    def description(name: str) -> str:
        instrument = visit.site.instruments[name]
        return f"{name} {instrument.kind} {instrument.group} {instrument.logger}".casefold()

    found = [
        each
        for each in view.instruments
        if only in ("", each.state, each.grade or "ungraded") and all(word in description(each.name) for word in words)
    ]
    states = Counter(each.state for each in view.instruments)
    return render(
        request,
        "overview.html",
        visit=visit,
        view=view,
        health=view.health,
        hazards=hazard_sheets(visit.store, visit.site, visit.latest.overtopping),
        groups=_by_cause(view.alarms),
        loads=[each for each in view.instruments if each.name in visit.site.loads.names],
        grades=Counter(each.grade for each in view.instruments),
        states={state: states[state] for state in STATES if states[state]},
        found=found,
        rows=None if everything else FIRST_ROWS,
        find=find,
        only=only,
    )


def _by_cause(alarms: Sequence[Alarm]) -> list[list[Alarm]]:
    """One line for a dead logger's forty alarms. An action alarm always has a line of its own."""
    groups = defaultdict(list)
    for each in alarms:
        groups[each.id if each.level == "action" else each.cause, each.level, each.pages].append(each)
    return list(groups.values())


def _action(visit: Visit, name: str, verb: str) -> type[actions.Action]:
    visit.instrument(name)
    if verb not in actions.ON_INSTRUMENT:
        raise HTTPException(404)
    return actions.ON_INSTRUMENT[verb]


def _perform(
    kind: type[actions.Action], form: dict[str, str], visit: Visit, subject: str, user: str, back: str
) -> Response:
    """Go back to the page afterwards, so that reloading it does nothing twice."""
    action = msgspec.convert(form, kind, strict=False)
    outcome = action.perform(visit, subject, user)
    response = RedirectResponse(back, 303)
    response.set_cookie(_OUTCOME, quote(f"{outcome.applied} {outcome.message}"), 60, httponly=True)
    if action.by:
        response.set_cookie(_NAME, quote(action.by), YEAR // SECOND, httponly=True)
    return response
