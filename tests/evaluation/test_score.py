import pytest

from qurious.evaluation import meteor


@pytest.mark.parametrize(
    ("system", "published"), [("topic-convs2s", [31.89, 11.54, 25.75]), ("lead", [16.30, 1.60, 11.95])]
)
def test_published_xsum_scores(qurious, real_data, system, published):
    files = [real_data / f"published/xsum/{name}.txt" for name in (system, "references")]
    [row] = qurious("score", "xsum", *files, "--json", "--no-meteor").lines
    assert [row["rouge1"], row["rouge2"], row["rougeL"]] == pytest.approx(published, abs=0.35)


@pytest.mark.skipif(bool(meteor.missing()), reason="needs the meteor extra and Java")
def test_published_squad_scores(qurious, real_data):
    *files, sources = (real_data / f"published/squad/{name}.txt" for name in ("nqg", "references", "sources"))
    [row] = qurious("score", "squad", *files, "--sources", sources, "--json").lines
    assert [row["bleu4"], row["meteor"], row["rougeL"]] == pytest.approx([11.95, 16.27, 39.41], abs=0.15)


def test_an_empty_line_is_a_prediction(qurious, write_lines):
    files = write_lines("ours.txt", ["a b", ""]), write_lines("gold.txt", ["a b", "c d"])
    [row] = qurious("score", "nq", *files, "--json", "--no-meteor").lines
    assert (row["count"], row["rougeL"]) == (2, 50)
    assert row["signature"] in qurious("score", "nq", *files, "--no-meteor").out


def test_files_saved_on_windows_score_the_same(qurious, tmp_path):
    (tmp_path / "ours.txt").write_bytes("\ufeffa b\r\nc\u2028d\r\n\r\n".encode())
    (tmp_path / "gold.txt").write_bytes(b"a b\nc d\n\n")
    result = qurious("score", "nq", tmp_path / "ours.txt", tmp_path / "gold.txt", "--json", "--no-meteor")
    assert (result.lines[0]["count"], result.lines[0]["rougeL"]) == (2, 100)
    assert "Skipped 1" in result.err


@pytest.mark.parametrize(
    ("protocol", "name", "predictions", "references", "message"),
    [
        ("squad", "ours.txt", ["a", "b", ""], ["a", "b"], "ours.txt has 3 lines and"),
        ("squad", "ours.txt", ["a", "b"], ["a", " "], "gold.txt:2: the reference is empty"),
        ("squad", "ours.txt", [], [], "no references"),
        ("squad", "ours.txt", ["a" * 50_001], ["a"], "ours.txt:1: over the limit"),
        ("squad", "ours.jsonl", [{"prediction": "a"}], ["a"], "save the texts alone"),
        ("sqad", "ours.txt", ["a"], ["a"], "did you mean 'squad'"),
    ],
)
def test_mistakes(qurious, write_lines, protocol, name, predictions, references, message):
    files = write_lines(name, predictions), write_lines("gold.txt", references)
    assert message in qurious("score", protocol, *files, fails=True).err
