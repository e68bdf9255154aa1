"""Commands that score recorded footage."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oddwatch.device.cli.arguments import (
    AlertOn,
    AsJson,
    Backend,
    CameraName,
    Continuous,
    DecodeAll,
    Fps,
    FrozenWeights,
    Ignore,
    Model,
    Start,
    Videos,
    Zones,
    check_report_name,
    check_table_name,
)
from oddwatch.device.cli.console import print_table, progress_bar, wrote_model
from oddwatch.device.cli.scanning import scan_with_progress, shown
from oddwatch.edge.errors import InputError

if TYPE_CHECKING:
    from oddwatch.device.batch.harmless import Teaching
    from oddwatch.device.frames.footage import VideoClip
    from oddwatch.edge import Settings
    from oddwatch.edge.bundle import Bundle
    from oddwatch.export.report.review import Review

log = logging.getLogger(__name__)

Report = Annotated[
    Path | None,
    typer.Option(
        metavar="OUT.html", help="Write a page with the timeline and each event's picture and video."
    ),
]


def scan(
    model: Model,
    videos: Videos,
    scores: Annotated[
        Path | None, typer.Option(metavar="OUT.csv", help="Write every frame's score to this file.")
    ] = None,
    report: Report = None,
    annotate: Annotated[
        Path | None, typer.Option(metavar="OUT.mp4", help="Write the video with boxes, scores and reasons.")
    ] = None,
    continuous: Continuous = False,
    start: Start = None,
    camera: CameraName = None,
    fps: Fps = None,
    decode_all: DecodeAll = False,
    frozen_weights: FrozenWeights = False,
    zones: Zones = None,
    ignore: Ignore = None,
    alert_on: AlertOn = None,
    backend: Backend = "numba",
) -> None:
    """Print the events in recorded footage as JSON Lines.

    Example: oddwatch scan yard.npz recordings/monday --report monday.html
    """
    if scores:
        check_table_name(scores, "--scores")
    from oddwatch.device.areas import parse_settings
    from oddwatch.device.batch.harmless import Teaching
    from oddwatch.device.batch.pieces import SCORES_HEADER
    from oddwatch.device.batch.scan import repeatable_numbering
    from oddwatch.device.frames.footage import find_clips
    from oddwatch.device.messages import to_json
    from oddwatch.export import load
    from oddwatch.export.atomic import replacing, write_whole

    settings = parse_settings(zones or (), ignore or (), alert_on or (), online=not frozen_weights)
    decode_all |= annotate is not None
    bundle = load(model)
    clips = find_clips(videos, start=start, camera=camera, fps=fps, decode_all=decode_all)
    _check_outputs([scores, report, annotate], [model], clips)
    review = _new_review(report, bundle, clips) if report else None
    clips = _readable(clips)
    numbering = repeatable_numbering(bundle, clips)
    with ExitStack() as outputs:
        table = outputs.enter_context(replacing(scores)) if scores else None
        on_frame = None
        if annotate:
            from oddwatch.device.batch.annotate import annotating

            on_frame = outputs.enter_context(annotating(annotate))
        if table:
            table.write(SCORES_HEADER)
        for scanned in scan_with_progress(
            bundle, clips, settings, continuous, backend, review, on_frame=on_frame
        ):
            for message in scanned.messages(numbering):
                print(to_json(message), flush=True)
            if table:
                table.write(scanned.score_rows())
    if report and review:
        teaching = Teaching(model, videos, clips, start, camera, fps)
        _finish_review(review, bundle, settings, clips, continuous, teaching)
        write_whole(report, review.page(), private=True)


def replay(
    videos: Videos,
    base: Annotated[
        Path | None,
        typer.Option("--base", metavar="MODEL", help="Start from this bundle, and not from nothing."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Save the last bundle.")
    ] = None,
    false_alarms_per_day: Annotated[
        float | None,
        typer.Option(metavar="N", help="How many events a day of ordinary footage may give.  [default: 5]"),
    ] = None,
    report: Report = None,
    start: Start = None,
    camera: CameraName = None,
    fps: Fps = None,
    decode_all: DecodeAll = False,
    zones: Zones = None,
    ignore: Ignore = None,
) -> None:
    """Print the events that a camera would have raised while it learned from this footage.

    Example: oddwatch replay recordings/week -o yard.npz --report week.html
    """
    from tempfile import TemporaryDirectory

    from oddwatch.device.areas import parse_settings
    from oddwatch.device.batch import scan as scanning
    from oddwatch.device.batch.harmless import Teaching
    from oddwatch.device.batch.merging import CAMERA, check_output, contents
    from oddwatch.device.frames.footage import find_clips
    from oddwatch.device.learning.learner import Learner
    from oddwatch.device.learning.workers import Foreground
    from oddwatch.device.messages import to_json
    from oddwatch.edge import Pipeline
    from oddwatch.edge.training.budget import check_budget
    from oddwatch.export import load, save
    from oddwatch.export.atomic import write_whole

    if false_alarms_per_day is not None:
        check_budget(false_alarms_per_day)
    settings, given = parse_settings(zones or (), ignore or ()), load(base) if base else None
    if given:
        Pipeline(given, settings=settings)
    if output:
        check_output(output, contents(given) | {CAMERA})
    clips = find_clips(videos, start=start, camera=camera, fps=fps, decode_all=decode_all)
    _check_outputs([output, report], [], clips)
    with TemporaryDirectory(prefix="oddwatch-") as folder:
        learner = Learner("replay", Path(folder), given, Foreground(), false_alarms_per_day)
        review = _new_review(report, learner.bundle, clips) if report else None
        clips = _readable(clips)
        numbering = scanning.repeatable_numbering(learner.bundle, clips)
        for scanned in shown(partial(scanning.replay, learner, clips, settings), clips, review):
            for message in scanned.messages(numbering):
                print(to_json(message), flush=True)
        if output:
            learner.finish()
    saved = output if learner.ready else None
    if saved:
        save(learner.bundle, saved)
        log.info("%s", wrote_model(saved, learner.bundle.hash))
    if report and review:
        review.model, review.learned = learner.bundle.hash[:8], True
        teaching = Teaching(saved, videos, clips, start, camera, fps) if saved else None
        _finish_review(review, learner.bundle, settings, clips, False, teaching)
        write_whole(report, review.page(), private=True)
    if not learner.ready:
        raise InputError(
            "This footage is too short to learn from as it plays, which takes 10 minutes: "
            "give more, or use `oddwatch train`."
        )


def evaluate(
    model: Model,
    videos: Videos,
    labels: Annotated[
        Path | None,
        typer.Option(
            metavar="LABELS.csv", help="Rows of clip,first_frame,last_frame. Without it, all is normal."
        ),
    ] = None,
    as_json: AsJson = False,
    report: Report = None,
    continuous: Continuous = False,
    start: Start = None,
    camera: CameraName = None,
    fps: Fps = None,
    decode_all: DecodeAll = False,
    frozen_weights: FrozenWeights = False,
    zones: Zones = None,
    ignore: Ignore = None,
    alert_on: AlertOn = None,
) -> None:
    """Compare scores and events with labels.

    Example: oddwatch evaluate yard.npz recordings/staged --labels staged.csv
    """
    from oddwatch.device.areas import parse_settings
    from oddwatch.device.batch.harmless import Teaching
    from oddwatch.device.batch.labels import passages, read_labels
    from oddwatch.device.batch.scan import whole_clips
    from oddwatch.device.frames.footage import find_clips
    from oddwatch.edge.training import evaluation
    from oddwatch.export import load
    from oddwatch.export.atomic import write_whole

    settings = parse_settings(zones or (), ignore or (), alert_on or (), online=not frozen_weights)
    bundle = load(model)
    clips = find_clips(videos, start=start, camera=camera, fps=fps, decode_all=decode_all)
    truth = read_labels(labels, [clip.name for clip in clips]) if labels else [[] for _ in clips]
    _check_outputs([report], [model, labels], clips)
    review = _new_review(report, bundle, clips) if report else None
    unread = {clip.name: found for clip, found in zip(clips, truth, strict=True)}
    clips = _readable(clips)
    intervals = {
        number: [label[:2] for label in unread[clip.name]]
        for number, clip in enumerate(clips)
        if unread[clip.name]
    }
    pieces = scan_with_progress(bundle, clips, settings, continuous, review=review, labels=intervals)
    # A clip without frames may still end an earlier one's events.
    pairs = ((clip, unread.pop(clip.name) if len(clip.times_s) else []) for clip in whole_clips(pieces))
    figures, roc = evaluation.evaluate(passages(pairs))
    if lost := [name for name, found in unread.items() if found]:
        log.warning("The figures leave out the labels of %s, which could not be read.", ", ".join(lost))
    if report and review:
        teaching = Teaching(model, videos, clips, start, camera, fps)
        _finish_review(review, bundle, settings, clips, continuous, teaching)
        write_whole(report, review.page(figures, roc), private=True)
    clips = [clip for clip in clips if clip.name not in unread]
    if as_json:
        print(json.dumps({"model": bundle.hash[:8], "clips": len(clips), **asdict(figures)}))
        return
    print_table(
        {
            "Clips": len(clips),
            "Frames": f"{figures.frames}, of which {figures.anomalous_frames} are labelled anomalous",
            "Frame AUC": _shown(figures.frame_auc, "{:.3f}"),
            "Equal error rate": _shown(figures.equal_error_rate, "{:.1%}"),
            "Events caught": f"{figures.events_caught} of {figures.intervals} labelled",
            "False events": f"{figures.false_events} of {figures.events} raised",
            "Time in alarm": _shown(figures.time_in_alarm, "{:.1%} of normal frames"),
            "Health ok": f"{figures.health_ok:.1%} of frames",
        }
    )


def _shown(figure: float | None, form: str) -> str:
    return "n/a" if figure is None else form.format(figure)


def _readable(clips: Sequence[VideoClip]) -> list[VideoClip]:
    from oddwatch.device.frames.footage import readable

    with progress_bar() as progress:
        return readable(clips, progress=progress)


def _check_outputs(
    outputs: Sequence[Path | None], inputs: Sequence[Path | None], clips: Sequence[VideoClip]
) -> None:
    named = [path for path in outputs if path]
    if len({os.path.realpath(path) for path in named}) < len(named):
        raise typer.BadParameter("two outputs are the same file; give each its own name.")
    for path in filter(os.path.isfile, named):
        sources = filter(None, [*inputs, *(clip.path for clip in clips)])
        if any(os.path.exists(source) and path.samefile(source) for source in sources):
            raise typer.BadParameter(f"{path} is one of the inputs; give the output another name or folder.")


def _new_review(path: Path, bundle: Bundle, clips: Sequence[VideoClip]) -> Review:
    from oddwatch.device.batch.reviewing import widest_gap_s
    from oddwatch.export.report.review import Review

    check_report_name(path)
    return Review(bundle.hash[:8], {clip.name for clip in clips}, widest_gap_s(clips))


def _finish_review(
    review: Review,
    bundle: Bundle,
    settings: Settings,
    clips: Sequence[VideoClip],
    continuous: bool,
    teaching: Teaching | None,
) -> None:
    from oddwatch.device.batch.finishing import finish_cards, ignored_areas

    review.ignored = ignored_areas(review, bundle.view, settings, clips)
    with progress_bar() as progress:
        finish_cards(review, clips, continuous, teaching, progress)
