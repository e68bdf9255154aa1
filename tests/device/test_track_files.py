import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from oddwatch.device.tabular import tables, track_files
from oddwatch.device.tabular.track_output import score_table
from oddwatch.edge.errors import InputError
from oddwatch.edge.view import View

HEADER = "track_id,frame,x,y\n"
MOT = "1,7,10,20,4,8,1,-1,-1,-1\n2,7,12.5,20,4,8,0.5,-1,-1,-1\n3,7,0,0,4,8,0,1,1,1\n1,8,0,0,4,8,0,1,1,1\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "t.csv").write_bytes(text.encode())
        return track_files.read_tracks(tmp_path / "t.csv")

    return read


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "2,0,1.5,-2\n2,1000,1200.25,4\n10,5,6,7\n",
        HEADER + "10,5,6,7\n2,1000,1200.25,4\n2,0,1.5,-2\n2,0,1.5,-2",
        "\ufeffYard;;;\r\n\r\nY;X;Frame;Track ID\r\n-2;1,5;0;2\r\n;;;\r\n4;1.200,25;1 000;2\r\n7;6;5,00;10",
        HEADER + ' 2 , 0.0 , 1.5 , \u22122\n2,"1,000","1,200.25",4,,\n' + HEADER + "10,5.000000e+00,6,7\n",
        HEADER + '2,0,"1,5",-2\n2,1000,"1200,25",4\n10,5,6,7\n',
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(read, text):
    file = read(text)
    assert (file.ids, file.tracks.starts.tolist(), file.anomalous) == (["2", "10"], [0, 2, 3], None)
    assert file.tracks.points.tolist() == [[0, 1.5, -2], [1000, 1200.25, 4], [5, 6, 7]]


@pytest.mark.parametrize(
    "text", [MOT, MOT.replace(",", " "), "Run 2\n" + MOT.replace(",", ";").replace(".", ",")]
)
def test_mot_text_gives_centres_and_ignores_confidence_0(read, text):
    file = read(text)
    assert (file.ids, file.tracks.points.tolist()) == (["7"], [[1, 12, 24], [2, 14.5, 24]])


def test_ids_stay_text(read):
    file = read(HEADER + '7,0,1,1\n007,0,1,1\n"=A1,2",0,1,1\n')
    assert "".join(score_table(file.ids, np.array([0.5, 1, np.nan]))).splitlines()[1:] == [
        "007,0.5,0",
        "7,1,1",
        '"\'=A1,2",,too short',
    ]


@pytest.mark.parametrize("ids", [["0", "00", "007", "7", "10", "9" * 30], ["A9", "a9", "a10", "B", "\u0663"]])
def test_ids_come_in_natural_order(read, ids):
    assert read(HEADER + "".join(f"{name},0,1,1\n" for name in reversed(ids))).ids == ids


def test_any_marked_row_marks_its_track(read):
    file = read("track_id,frame,x,y,anomalous\na,0,1,1,\na,1,1,1,TRUE\nb,0,1,1,0.0\n")
    assert file.anomalous.tolist() == [True, False]


def test_two_places_in_a_frame_give_their_middle(read, caplog):
    assert read(HEADER + "a,0,1,1\na,1,5,5\na,0,3,1\n").tracks.points.tolist() == [[0, 2, 1], [1, 5, 5]]
    assert "line 4: track 'a'" in caplog.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header"),
        (HEADER, "no tracks"),
        ("Title\ntrack_id,frame,x\n1,2,3", "line 2: no column is named y"),
        (HEADER + "a,0,1,1\n" * 9000 + "\na,1,12px,1", "line 9003: x is '12px'"),
        (HEADER + "a,0,1,nan", "line 2: y is 'nan'"),
        (HEADER + "a,0,1,1\na,0,,1", "line 3: x is ''"),
        (HEADER + "a,0,1_0,1", "x is '1_0'"),
        (HEADER + "a,1.200,1,1", "frame is '1.200'"),
        (HEADER + ",0,1,1", "line 2: track_id is ''"),
        (HEADER + "a,0,1,5,2,5", "6 values under 4"),
        (HEADER + 'a,0,987,1\na,1,"1,024",1', "line 3: x is '1,024'"),
        (HEADER + 'a,0,9.5,1\na,1,"1,024",1', "one decimal mark"),
        (HEADER + "".join(f"a,{frame},{x},1\n" for frame in range(5) for x in (1, 99)), "its own id"),
        ("track_id,frame,x,y,anomalous\na,0,1,1,maybe", "line 2: anomalous"),
        ("track_id,frame,x,y,fps\na,0,1,1,5\na,1,1,1,9", "line 3: fps changes"),
        (MOT.replace("10", "ten"), "line 1: left is 'ten'"),
        (MOT.replace(",7,", ",-1,"), "detections"),
    ],
    ids=lambda value: value[-30:],
)
def test_bad_input_is_named(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.fixture
def low_limits(monkeypatch):
    monkeypatch.setattr(track_files, "MOST_ROWS", 4)
    monkeypatch.setattr(track_files, "MOST_TRACKS", 2)


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "a,0,1,1\n" * 4 + "a,0,1,1",
        '5" yard\r\nx;y;frame;track_id\r' + "".join(f'1,5;1; "0";{name}\r' for name in "abc"),
        MOT + "1,9,0,0,4,8,1,1,1,1",
    ],
)
def test_a_file_past_a_limit_is_refused_unread(read, low_limits, monkeypatch, text):
    monkeypatch.delattr(track_files, "_owners")
    with pytest.raises(InputError, match="split it"):
        read(text)


def test_only_rows_of_data_count_towards_the_limits(read, low_limits):
    header = "track_id,frame,x,y,note 2\n"
    rows = 'a,0,1,1,"see\nc,1,1,1\n"\n"a",1,1,1,5" tall\n\n,,,,\n# 7\n' + header + "b ,0,1,1\n b,1,1,1\n"
    assert read(header + rows).ids == ["a", "b"]


def test_a_pipe_is_read_once_and_has_the_same_limits(low_limits):
    def read_piped(rows):
        reader, writer = os.pipe()
        with open(reader), open(writer, "w") as pipe:
            pipe.write(HEADER + "".join(f"a,{frame},1,1\n" for frame in range(rows)))
            pipe.close()
            return track_files.read_tracks(Path(f"/dev/fd/{reader}"))

    assert len(read_piped(4).tracks.points) == 4
    with pytest.raises(InputError, match="split it"):
        read_piped(5)


@pytest.mark.parametrize("first_frame", [0, 10**15 - 100])
@pytest.mark.parametrize("prefix", ["", "car "])
def test_shuffled_and_repeated_rows_over_many_blocks(read, caplog, prefix, first_frame):
    rng = np.random.default_rng(0)
    points = np.column_stack([first_frame + np.arange(20_000) % 2, rng.integers(99, size=(20_000, 2))])
    rows = [f"{prefix}{row // 2},{frame},{x},{y}\n" for row, (frame, x, y) in enumerate(points.tolist())]
    again = f"{prefix}0,{first_frame},{points[0, 1] + 2},{points[0, 2]}\n"
    file = read(HEADER + rows[0] + "".join(rng.permutation(rows[1:] + rows[1::7])) + "\n" + again)
    points[0, 1] += 1
    assert file.ids == [f"{prefix}{track}" for track in range(10_000)]
    assert file.tracks.starts.tolist() == list(range(0, 20_001, 2))
    assert (file.tracks.points == points).all()
    assert (
        f"line 22860: track '{prefix}0' is in another place in frame {first_frame} than on line 2."
        in caplog.text
    )


def test_a_row_costs_little_more_memory_than_its_point(read, tmp_path, monkeypatch):
    monkeypatch.setattr(track_files, "MOST_TRACKS", 100_000)
    rows = [
        f"{row // 100},{row % 100},1,1\n" for row in np.random.default_rng(0).permutation(60_000).tolist()
    ]
    monkeypatch.setattr(tables, "_BLOCK_CELLS", 2000)
    read(HEADER + "".join(rows))
    tracemalloc.start()
    try:
        track_files.read_tracks(tmp_path / "t.csv")
        assert tracemalloc.get_traced_memory()[1] < 65 * len(rows)
    finally:
        tracemalloc.stop()


def test_tracks_are_brought_into_a_view(read):
    view, plain = View(320, 180, 10), read(HEADER + "a,50,640,90\n")
    stated = read("track_id,frame,x,y,frame_width,frame_height,fps\na,50,640,90,1280,720,25\n")
    assert plain.in_view(view, (1280, 720), 25).points.tolist() == [[2, 160, 22.5]]
    assert stated.in_view(view, None, None).points.tolist() == [[2, 160, 22.5]]
    for file, size, fps, cause in [
        (plain, (1280, 720), None, "--fps"),
        (plain, (320, 180), 25, "outside the frame"),
        (stated, None, 10, "fps 25, not 10"),
    ]:
        with pytest.raises(InputError, match=cause):
            file.in_view(view, size, fps)
