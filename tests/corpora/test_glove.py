import gzip
import zipfile

import pytest

from qurious.corpora import glove
from qurious.errors import UserError

TEXT = "the 0.5 -1 2e-1\nParis 1 1 1\n. . . 4 5 6\nparis 7 8 9\nrare 0 0 1\nrarer 0 1 0\n"
EXPECTED = {"the": [0.5, -1, 0.2], "paris": [7, 8, 9], "rarer": [0, 1, 0]}


def read(name):
    return {word: pytest.approx(list(vector)) for word, vector in glove.read(str(name), {"paris", "rarer"}, 2).items()}


@pytest.mark.parametrize(
    "text", [TEXT, "\ufeff" + TEXT.replace("\n", " \r\n\r\n"), f"6 3\n{TEXT}", TEXT.replace(" ", "\t")]
)
def test_text_gzip_and_zip_agree(tmp_path, text):
    (tmp_path / "g.txt").write_bytes(text.encode())
    (tmp_path / "g.txt.GZ").write_bytes(gzip.compress(text.encode()))
    with zipfile.ZipFile(tmp_path / "g.zip", "w") as archive:
        archive.writestr("glove.840B.3d.txt", text)
    assert [read(tmp_path / name) for name in ("g.txt", "g.txt.GZ", "g.zip")] == [EXPECTED] * 3


def test_an_archive_of_several_widths_asks_which(tmp_path):
    with zipfile.ZipFile(tmp_path / "g.zip", "w") as archive:
        archive.writestr("1d.txt", "the 1\n")
        archive.writestr("3d.txt", TEXT)
    with pytest.raises(UserError, match=r"g\.zip/1d\.txt, .*g\.zip/3d\.txt"):
        read(tmp_path / "g.zip")
    assert read(tmp_path / "g.zip/3d.txt") == EXPECTED


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"odd 1 2", "g.txt:7: 2 values"),
        (b"odd 1 2 3 4", "g.txt:7: 4 values"),
        (b"paris 1 nan 3", "g.txt:7: a value"),
        (b"\xff", "UTF-8"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    (tmp_path / "g.txt").write_bytes(TEXT.encode() + line)
    with pytest.raises(UserError, match=message):
        read(tmp_path / "g.txt")
