"""The page that shows what `train` learned."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from oddwatch.edge.bundle import Bundle
from oddwatch.edge.frames import Doubles, Region
from oddwatch.edge.kinds import Alarm
from oddwatch.edge.motion.model import Habits
from oddwatch.edge.text import DAY_S
from oddwatch.edge.tracks.model import TrackModel
from oddwatch.edge.tracks.paths import places
from oddwatch.edge.training.calibration import set_alarm
from oddwatch.export.report.charts import Axis, Chart, heat_png, png, polyline
from oddwatch.export.report.page import render
from oddwatch.kernels.blocks import DIRECTIONS
from oddwatch.kernels.flow import CELL

MOST_ROUTES = 150
_ARROWS_ACROSS = 20
_LEAST_WAY = 0.2
"""The share of a place's movement that earns a direction its arrow."""
_RARE = 0.02
"""Places with less than this share of the busiest ones' movement are left clear."""


class OddityCard(NamedTuple):
    """A strange moment in the training footage."""

    clip: str
    time_s: float
    kind: str
    score: float
    reason: str
    box: Region
    """In working pixels."""
    picture: bytes | None


class _Rates(NamedTuple):
    """One kind's false alarms a day against its threshold, as paths in `chart`."""

    chart: Chart
    counted: str
    estimated: str
    per_day: float
    seconds: float
    events: int


def training_page(
    name: str,
    bundle: Bundle,
    notes: Sequence[str],
    backdrop: bytes | None,
    oddities: Sequence[OddityCard],
    *,
    extended: bool = False,
) -> bytes:
    """Describe a camera's bundle. If it was `extended`, the oddities are those of the added footage."""
    view, habits = bundle.view, bundle.motion and bundle.motion.habits
    if not (view and habits):
        raise ValueError("only a bundle that was trained on video has a training report")
    ways = habits.seconds[..., :DIRECTIONS].astype(np.float64)
    ignored = np.zeros(view.cells, np.bool_) if view.watched is None else view.watched == 0
    ways[ignored] = 0
    activity = ways.sum(axis=2)
    busiest = float(np.quantile(activity[activity > 0], 0.98)) if activity.any() else 1.0
    thresholds, per_day = bundle.alarms(), bundle.false_alarms_per_day
    head = max(view.width, view.height) / 110
    return render(
        "training.html",
        title=f"What {name} learned",
        bundle=bundle,
        size=(view.width, view.height),
        notes=notes,
        backdrop=backdrop,
        activity=heat_png(np.sqrt(activity / busiest), math.sqrt(_RARE), 1),
        speed=_speed(habits, activity > _RARE * busiest, view.width),
        arrows="".join(_arrow(ends, head) for ends in _ways(ways)),
        routes=_routes(bundle.tracks, head),
        ignored=png(ignored[..., None] * np.array([150, 60, 255, 170], np.uint8)),
        ignored_share=float(ignored.mean()),
        kinds=list(thresholds),
        rates={
            kind: _rates(alarm, per_day / len(thresholds))
            for kind, alarm in thresholds.items()
            if per_day and alarm.seconds
        },
        oddities=oddities,
        extended=extended,
    )


def _speed(habits: Habits, used: np.typing.NDArray[np.bool_], width: int) -> tuple[bytes, float, float]:
    """An overlay of the usual limit, and the ends of its key in percent of the view's width a second."""
    speed = 100 * habits.speed / width
    low, high = map(float, np.quantile(speed[used] if used.any() else speed, [0.02, 0.98]))
    # Nearly equal speeds must look alike, and the slowest must not look like no movement.
    high = max(high, 1.5 * low)
    return heat_png(np.where(used, np.maximum(speed, low), np.nan), low - (high - low) / 2, high), low, high


def _ways(seconds: Doubles) -> Iterator[tuple[complex, complex]]:
    """Yield the two ends, as x + iy, of an arrow for each main direction in each patch of the view."""
    side = math.ceil(max(seconds.shape[:2]) / _ARROWS_ACROSS)
    for axis in 0, 1:
        seconds = np.add.reduceat(seconds, np.arange(0, seconds.shape[axis], side), axis)
    before, after = np.roll(seconds, 1, axis=2), np.roll(seconds, -1, axis=2)
    around, total = before + seconds + after, seconds.sum(axis=2, keepdims=True)
    main = (seconds > before) & (seconds >= after) & (around > _LEAST_WAY * total)
    for row, column, way in np.argwhere(main & (total > _RARE * total.max())).tolist():
        at = row, column, way
        angle = (way + (after[at] - before[at]) / around[at]) * math.tau / DIRECTIONS
        reach = 0.3 + 0.5 * around[at] / total[row, column, 0]
        # Opposite arrows pass beside each other.
        ends = complex(column + 0.5, row + 0.5) + np.exp(1j * angle) * (0.14j + reach * np.array([-0.5, 0.5]))
        yield side * CELL * ends[0], side * CELL * ends[1]


def _arrow(points: Sequence[complex], head: float) -> str:
    tip = points[-1]
    back = head * np.exp(1j * np.angle(points[max(len(points) - 4, 0)] - tip))
    lines = np.array(points), tip + back * np.array([1 + 0.6j, 0, 1 - 0.6j])
    return "".join(polyline(np.column_stack([line.real, line.imag]).round(1)) for line in lines)


def _routes(model: TrackModel | None, head: float) -> list[str]:
    """The stretches of track that the model holds for normal, where they can be put back in the view."""
    if not (model and model.window_s and model.scaling) or model.isomap:
        return []
    elm, scaling = model.elm, model.scaling
    scaled = elm.nodes[: min(elm.usual, MOST_ROUTES)] / elm.scale + elm.centre
    return [
        _arrow(path.tolist(), head)
        for path in places(scaled @ np.linalg.pinv(scaling.mixing) + scaling.centre)
    ]


def _rates(alarm: Alarm, per_day: float) -> _Rates:
    peaks, once = alarm.peaks / alarm.level, DAY_S / alarm.seconds
    rates = once * np.arange(1, len(peaks) + 1)
    low = math.floor(math.log10(min(per_day / 3, once)))
    high = math.ceil(math.log10(rates.max(initial=3 * per_day)))
    ticks = [10.0**power for power in range(low, high + 1, (high - low) // 7 + 1)]
    labels = tuple((tick, f"{tick / 1000:g}k" if tick >= 1000 else f"{tick:g}") for tick in ticks)
    chart = Chart(
        Axis.linear(0, 2, "Threshold, as a multiple of the chosen one"),
        Axis(10.0**low, 10.0**high, labels, "False alarms a day", np.log),
    )
    counted = estimated = ""
    if len(peaks):
        steps = np.r_[peaks.repeat(2)[1:], peaks[-1]], rates.repeat(2)
        # Peaks beyond the chart would be drawn as a wall at its edge.
        first = 2 * max(int((peaks > chart.x.high).sum()) - 1, 0)
        counted = chart.line(steps[0][first:], steps[1][first:])
    if len(peaks) >= 3 and per_day < once:
        wanted = np.geomspace(10.0**low, once / 3, 20)
        levels = [set_alarm(alarm.peaks, alarm.seconds, rate, 1e-9).level for rate in wanted]
        estimated = chart.line(np.array(levels) / alarm.level, wanted)
    return _Rates(chart, counted, estimated, per_day, alarm.seconds, int((peaks >= 1).sum()))
