import pytest

from oddwatch.device.batch.labels import read_labels
from oddwatch.device.tabular.tables import as_text
from oddwatch.edge.errors import InputError

CLIPS = ["mon/a.mp4", "=café.mp4", "b.mp4", "b.mkv"]
HEADER = "clip,first_frame,last_frame\n"
CLEAN = HEADER + "mon/a.mp4,5,1200\n=café.mp4,0,0\n"


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
    return [[label[:2] for label in labels] for labels in read_labels(tmp_path / "labels.csv", CLIPS)]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        *(CLEAN.replace(",", delimiter) for delimiter in (";", "\t", "|", " , ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n,,\n", ",,\n")),
        *(CLEAN.replace("1200", number) for number in ("1200.0", '"1,200"', "1 200")),
        "\ufeff" + CLEAN,
        'sep=,\nThe "yard", week 3\n\n' + CLEAN + "# checked\n",
        CLEAN + CLEAN,
        CLEAN.upper(),
        "Note,Last frame,First Frame,Clip\nvan,1200,5,.\\mon\\a.mp4\n,0,0,'=cafe\u0301\n",
    ],
)
def test_labels_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text) == [[(5, 1200)], [(0, 0)], [], []]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header"),
        ("b.mp4,1,2", "no header"),
        ("clip,clip,first_frame,last_frame", "two columns"),
        (HEADER + "c.mp4,1,2", "line 2: no clip is named 'c.mp4'"),
        (HEADER + "b,1,2", "any of 2 clips"),
        (HEADER + "\nb.mp4,3,2", "line 3: last_frame 2 is before"),
        (HEADER + "b.mp4,1,1.200", "last_frame is '1.200'"),
        (HEADER + "b.mp4,1,1.000", "last_frame is '1.000'"),
        (HEADER + "b.mp4,-1,2", "first_frame is '-1'"),
        (HEADER + "b.mp4,1,1,200", "4 values under 3"),
        (HEADER + "b.mp4,1", "2 values under 3"),
        (HEADER + '"b.mp4,1,2\nb.mp4,3,4', "not valid CSV"),
        pytest.param("x" * 200_000, "characters long", id="endless line"),
    ],
)
def test_doubtful_labels_name_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_another_encoding_is_named(tmp_path):
    with pytest.raises(InputError, match="save it as CSV UTF-8"):
        read(tmp_path, CLEAN, "utf-16")


def test_names_stay_text_in_a_spreadsheet():
    assert [as_text(name) for name in ("=1+1", " @a", "-1", "a=b")] == ["'=1+1", "' @a", "'-1", "a=b"]
