import csv
import io
import json

import pytest

import qurious as library
from qurious.inference.output import Output
from qurious.runs.generator import Generator


@pytest.fixture
def passages(unseen, tmp_path):
    records = [{**record, "id": number} for number, record in enumerate(unseen)]
    (tmp_path / "passages.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return tmp_path / "passages.jsonl", records


def test_a_file_standard_input_and_python_agree_in_order(qurious, tuned, passages, monkeypatch):
    file, records = passages
    lines = qurious("infer", tuned, file).lines
    assert [line["inputs"] for line in lines] == records
    assert [line["prediction"] for line in lines] == library.load(tuned).generate(records[::-1])[::-1]
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(file.read_bytes())))
    assert qurious("infer", tuned).lines == lines


def test_flags_give_one_record_and_its_ranked_candidates(qurious, tuned, unseen):
    [line] = qurious("infer", tuned, "--context", unseen[0]["context"], "--answer", unseen[0]["answer"], "-n", 4).lines
    texts, scores = zip(*((each["text"], each["score"]) for each in line["candidates"]), strict=True)
    assert line["prediction"] == texts[0] == unseen[0]["question"]
    assert len(set(texts)) == len(texts) > 1
    assert list(scores) == sorted(scores, reverse=True)


def test_a_passage_alone_gives_distinct_pairs(qurious, tuned, unseen):
    context = unseen[0]["context"]
    lines = qurious("infer", tuned, "--context", context, "-n", 3).lines
    assert len({line["question"] for line in lines}) == 3
    assert all(context.startswith(line["answer"], line["answer_start"]) for line in lines)


@pytest.mark.parametrize("name", ["out.xlsx", "out.json", "out.jsonl.gz"])
def test_no_file_gets_an_ending_that_belies_its_content(qurious, tuned, passages, tmp_path, name):
    assert ".jsonl, .csv, .tsv" in qurious("infer", tuned, passages[0], "--out", tmp_path / name, fails=True).err
    assert not list(tmp_path.glob("out*"))


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_a_stopped_job_resumes_and_overwrites_nothing_else(qurious, tuned, passages, tmp_path, monkeypatch, name):
    file, out, whole = passages[0], tmp_path / name, tmp_path / f"whole-{name}"
    monkeypatch.setattr(Generator, "chunk", 64)
    qurious("infer", tuned, file, "--out", whole)
    append = Output.append

    def die_while_writing(self, *arguments):
        if self.state["records"]:
            self.partial.write_bytes(self.partial.read_bytes() + b"half a li")
            raise KeyboardInterrupt
        append(self, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Output, "append", die_while_writing)
        qurious("infer", tuned, file, "--out", out, fails=True)
    assert not out.exists()
    assert (
        "these settings did not write it" in qurious("infer", tuned, file, "--out", out, "--beams", 2, fails=True).err
    )
    (other := tmp_path / "other.jsonl").write_text(file.read_text().replace("Look at", "See", 1))
    assert "other input" in qurious("infer", tuned, other, "--out", out, fails=True).err
    assert "64 records are already done" in qurious("infer", tuned, file, "--out", out).err
    assert out.read_bytes() == whole.read_bytes()
    assert "128 records are already done" in qurious("infer", tuned, file, "--out", out).err
    assert "exists" in qurious("infer", tuned, file, "--out", other, fails=True).err


def test_a_spreadsheet_goes_in_and_comes_out_as_text(qurious, tuned, unseen, tmp_path):
    (tmp_path / "in.csv").write_text(f"Note;Text;ANSWER\r\n=1+1;{unseen[0]['context']};{unseen[0]['answer']}\r\n")
    qurious("infer", tuned, tmp_path / "in.csv", "--column", "context=Text", "--out", tmp_path / "out.csv")
    [row] = csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text("utf-8-sig")))
    assert (row["Note"], row["prediction"]) == ("'=1+1", unseen[0]["question"])
    assert list(row) == ["Note", "Text", "answer", "prediction"]


def test_questions_about_a_sheet_of_passages_read_back_as_training_data(qurious, tuned, unseen, tmp_path):
    (tmp_path / "in.csv").write_text(f"Lesson;Passage\r\nMills;{unseen[0]['context']}\r\n")
    mapped, out = ["--column", "context=Passage"], tmp_path / "train.csv"
    qurious("infer", tuned, tmp_path / "in.csv", *mapped, "--out", out, "-n", 3)
    assert out.read_text("utf-8-sig").startswith("Lesson,Passage,question,answer,answer_start,score")
    assert [line["context"] for line in qurious("read", "squad", out, *mapped).lines] == [unseen[0]["context"]] * 3


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--answer", "1849"], "'context' is missing"),
        (["--context", "A mill.", "--answer", " "], "'answer' is empty"),
        (["--document", "A mill."], "has no --document"),
        (["--context", "A mill.", "--answer", "mill", "--top-p", "2"], "top_p cannot be 2"),
        (["--context", "A mill.", "--answer", "mill", "--max-length", "600"], "512 positions"),
        (["missing.jsonl"], "missing.jsonl"),
    ],
)
def test_mistakes_are_named(qurious, tuned, flags, message):
    assert message in qurious("infer", tuned, *flags, fails=True).err
