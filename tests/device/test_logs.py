import logging
import threading

from oddwatch.device.cli import logs

log = logging.getLogger("oddwatch.test")


def test_a_line_that_repeats_is_left_out_and_counted(capsys, monkeypatch):
    with logs.show_logs(), logs.sparing_logs():
        for index in range(101):
            monkeypatch.setattr(logs, "WINDOW_S", 0 if index == 100 else 600)
            log.warning("100%% of %d", index)
    lines = capsys.readouterr().err.splitlines()
    assert lines[4] == "100% of 4 (More such lines are left out for a while.)"
    assert (len(lines), lines[-1]) == (6, "100% of 100 (95 such lines were left out.)")


def test_one_camera_or_subject_does_not_silence_another(capsys):
    def repeat(**extra):
        for _ in range(20):
            log.warning("away", extra=extra)

    with logs.show_logs(), logs.sparing_logs():
        for name in "yard", "gate":
            (thread := threading.Thread(target=repeat, name=f"camera {name}")).start()
            thread.join()
            repeat(about=name)
    lines = capsys.readouterr().err.splitlines()
    assert (len(lines), lines[0], lines[5], lines[10]) == (20, "yard: away", "away", "gate: away")


def test_a_command_that_ends_names_every_file_once(capsys):
    with logs.show_logs() as shown:
        for index in [*range(20)] * 2:
            log.warning("Left out: %d", index, extra={"once": True})
        assert not shown.incomplete
        log.warning("Left out: 0", extra={"once": True, "incomplete": True})
    assert shown.incomplete
    assert capsys.readouterr().err.splitlines() == [f"Left out: {index}" for index in range(20)]
