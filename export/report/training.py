"""The page that shows what `train` learned."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oddwatch.edge.bundle import Bundle
from oddwatch.edge.frames import Region
from oddwatch.edge.kinds import Alarm
from oddwatch.edge.text import DAY_S
from oddwatch.edge.training.calibration import set_alarm
from oddwatch.export.report.charts import Axis, Chart
from oddwatch.export.report.maps import usual_maps
from oddwatch.export.report.page import render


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
    if (maps := usual_maps(bundle)) is None:
        raise ValueError("only a bundle that was trained on video has a training report")
    thresholds, per_day = bundle.alarms(), bundle.false_alarms_per_day
    return render(
        "training.html",
        title=f"What {name} learned",
        bundle=bundle,
        size=maps.size,
        notes=notes,
        backdrop=backdrop,
        maps=maps,
        kinds=list(thresholds),
        rates={
            kind: _rates(alarm, per_day / len(thresholds))
            for kind, alarm in thresholds.items()
            if per_day and alarm.seconds
        },
        oddities=oddities,
        extended=extended,
    )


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
