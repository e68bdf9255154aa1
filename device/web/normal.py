"""The page "What is normal here": what a camera's model holds, and what its owner has taught."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from flask import Blueprint, Response, render_template, request

from oddwatch.device.messages import Message
from oddwatch.device.web.camera_status import controls_of, status
from oddwatch.device.web.running import running
from oddwatch.edge.examples import Excused, sightings_of
from oddwatch.edge.frames import Floats
from oddwatch.edge.hour.model import HOURS, HourModel, slot_at
from oddwatch.edge.recognition import ROUTINE_HOURS
from oddwatch.export.report.charts import Axis, Chart
from oddwatch.export.report.maps import sightings_path, usual_maps, usual_share, visits_png
from oddwatch.kernels.sightings import HOUR, NO_HOUR

blueprint = Blueprint("normal", __name__)

VERDICTS_A_PAGE = 50


class _Taught(NamedTuple):
    """What is listed of an incident that has a verdict."""

    id: str
    verdict: str
    reason: str
    start_time: float


class _Hours(NamedTuple):
    """How much of the view is usually visited at each hour: bars for weekdays, and for weekends."""

    chart: Chart
    bars: list[str]


@blueprint.get("/normal")
@blueprint.get("/normal/<name>")
def page(name: str | None = None) -> str:
    """Without a name, the first camera's."""
    names = list(running().controls)
    controls = controls_of(name or names[0])
    camera, shown = controls.camera, status(controls)
    bundle, view = camera.bundle, camera.bundle.view
    assert view
    excused, hour = bundle.excused or Excused(), bundle.hour
    visits = hour.visits if hour else bundle.presence.anytime[None] if bundle.presence else ()
    verdicts = _by_happening(running().verdicts.each_given(camera.setup.name))
    pages = max(math.ceil(len(verdicts) / VERDICTS_A_PAGE), 1)
    number = min(max(request.args.get("page", 1, int), 1), pages)
    harmless = np.vstack([excused.harmless, sightings_of(camera.examples, "harmless")])
    return render_template(
        "normal.html",
        title="What is normal here",
        names=names,
        camera=shown,
        bundle=bundle,
        size=(view.width, view.height),
        maps=usual_maps(bundle) if shown["has_model"] else None,
        slot=slot_at(time.time(), hour.zone_s if hour else None) or 0,
        visits=[visits_png(each) for each in visits],
        hours=_hours(hour) if hour else None,
        routines=[sightings_path(_around(excused.routines, each + 0.5), view) for each in range(HOURS)],
        routine_hours=np.unique(
            excused.routines[excused.routines[:, HOUR] != NO_HOUR, HOUR].astype(int)
        ).tolist(),
        harmless=sightings_path(harmless, view),
        real=sightings_path(sightings_of(camera.examples, "real"), view),
        trained_harmless=len(excused.harmless),
        verdicts=verdicts[(number - 1) * VERDICTS_A_PAGE :][:VERDICTS_A_PAGE],
        page=(number, pages),
    )


@blueprint.get("/maps.css")
def style() -> Response:
    """The training report's own."""
    return Response(render_template("maps.css"), mimetype="text/css")


def _by_happening(incidents: Iterable[Message]) -> list[list[_Taught]]:
    """One tap on the Events page marks a whole group, so one tap here undoes it."""
    happenings = defaultdict(list)
    for each in incidents:
        taught = _Taught(each["id"], each["verdict"], each["reason"] or each["kind"], each["start_time"])
        happenings[each.get("group", taught.id), taught.verdict].append(taught)
    return list(happenings.values())


def _around(routines: Floats, hour: float) -> Floats:
    """Those that hold at this time of day."""
    apart = np.abs(routines[:, HOUR] - hour)
    holding: Floats = routines[
        (np.minimum(apart, HOURS - apart) <= ROUTINE_HOURS) | (routines[:, HOUR] == NO_HOUR)
    ]
    return holding


def _hours(model: HourModel) -> _Hours:
    percents = 100 * usual_share(model.visits).reshape(2, HOURS)
    clock = Axis(0, HOURS, tuple((hour, f"{hour:02}:00") for hour in range(0, HOURS + 1, 6)))
    chart = Chart(clock, Axis(0, 100, ((0, "0%"), (50, "50%"), (100, "100%"))))
    return _Hours(chart, [chart.steps(np.arange(HOURS + 1), day) for day in percents])
