import csv
import html
import json
import random
import re
from collections import Counter

import pytest
from scipy import stats

HEADER = "item,system_a,system_b,best,worker"


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0], quoting=csv.QUOTE_ALL)
        writer.writeheader()
        writer.writerows(rows)
    return path


def preferred(row):
    """A judge who ranks the reference first, then the shorter text."""
    a, b = ((not row[side].startswith("When did"), len(row[side])) for side in ("text_a", "text_b"))
    return "A" if a < b else "B"


@pytest.fixture
def systems(make_run, write_lines, records):
    run = make_run("terse", records, lambda record: f"{record['answer']}?")
    lines = [{"inputs": {"id": 7, **one}, "prediction": f"What happened in {one['answer']}?"} for one in records]
    return run, write_lines("wordy.jsonl", lines[::-1])


@pytest.fixture
def study(qurious, systems, tmp_path):
    qurious("judge", "make", *systems, "--out", tmp_path / "study")
    return tmp_path / "study"


def test_pairs_are_complete_matched_randomised_and_blind(study):
    rows, key = read_csv(study / "pairs.csv"), json.loads((study / "key.json").read_text())["systems"]
    assert len({row["item"] for row in rows}) == 30
    assert Counter(row["criterion"] for row in rows) == {"naturalness": 90, "correctness": 90}
    assert len(Counter((key[row["system_a"]], key[row["system_b"]]) for row in rows)) == 6
    for row in rows:
        year = row["input_answer"]
        texts = {"terse": f"{year}?", "wordy": f"What happened in {year}?"}
        assert row["text_a"] == texts.get(key[row["system_a"]], f"When did mill {int(year) - 1800} open?")
    for name in ("pairs.csv", "judge.html", "mturk-layout.html"):
        assert not re.search("terse|wordy|reference", (study / name).read_text())
    assert set(re.findall(r"\$\{(\w+)\}", (study / "mturk-layout.html").read_text())) <= set(rows[0])


def test_the_seed_decides_the_study(qurious, systems, study, tmp_path):
    for seed, same in [(0, True), (1, False)]:
        qurious("judge", "make", *systems, "--seed", seed, "--out", tmp_path / str(seed))
        assert (read_csv(tmp_path / f"{seed}/pairs.csv") == read_csv(study / "pairs.csv")) == same


@pytest.mark.parametrize(
    "answer",
    [
        lambda best: {"Answer.best": best},
        lambda best: {f"Answer.best.{name}": str(name == best).lower() for name in ("A", "B", "tie")},
        lambda best: {"Answer.taskAnswers": json.dumps([{"best": {name: name == best for name in "AB"}}])},
    ],
)
def test_mechanical_turks_results_are_unblinded_and_scored(qurious, study, tmp_path, answer):
    results = [
        {"HITId": f"H{number}", "WorkerId": worker, "AssignmentStatus": status}
        | {f"Input.{name}": cell for name, cell in row.items()}
        | answer(preferred(row) if status == "Approved" else "A")
        for number, row in enumerate(read_csv(study / "pairs.csv"))
        for worker, status in [("W1", "Approved"), ("W2", "Approved"), ("W3", "Rejected")]
    ]
    file = write_csv(tmp_path / "Batch_1_batch_results.csv", results)
    assert "--key" in qurious("judge", "score", file, fails=True).err
    [result] = qurious("judge", "score", file, "--key", study / "key.json", "--json").lines
    assert result["scores"] == {"reference": 1, "terse": 0, "wordy": -1}
    assert result["criteria"]["correctness"]["scores"] == result["scores"]
    assert (result["dropped"], result["lacking"]) == ({"rejected": 180}, 180)


def test_answers_saved_twice_count_once(qurious, study):
    page = json.loads(re.search(r'id="data">(.*?)</script>', (study / "judge.html").read_text())[1])
    answers = [{**row, "best": preferred(row), "worker": "Ann"} for row in page["comparisons"]]
    files = write_csv(study / "early.csv", answers[:10]), write_csv(study / "late.csv", answers)
    [result] = qurious("judge", "score", *files, "--json").lines
    assert (result["judgements"], result["scores"]["reference"]) == (180, 1)


@pytest.mark.parametrize("text", ["=1+1", " -2", "@x", "+y", "<script>alert(1)</script>", "${text_b} & 😀"])
def test_no_cell_is_a_formula_or_markup_and_judges_see_the_text(qurious, write_lines, tmp_path, text):
    file = write_lines("ours.jsonl", [{"inputs": {"document": text, "summary": text}, "prediction": text}])
    qurious("judge", "make", file, "--criterion", f"wit={text}", "--out", tmp_path / "study")
    [row] = read_csv(tmp_path / "study/pairs.csv")
    assert not any(re.search(r"^\s*[-=+@]|<|\$\{|😀", cell) for cell in row.values())
    assert {html.unescape(row[name]) for name in ("text_a", "input_document", "question")} == {text.strip()}
    assert "<script>alert" not in (tmp_path / "study/judge.html").read_text()


def test_mistakes_in_making(qurious, systems, study, make_run, write_lines, tmp_path):
    def message(*words):
        return qurious("judge", "make", "--out", tmp_path / "new", *words, fails=True).err

    other = write_lines("other.jsonl", [{"inputs": {"context": "c", "answer": "a"}, "prediction": "p"}])
    assert "in use" in message(*systems, "--out", study)
    assert "qurious eval" in message(make_run("fresh"))
    assert "two systems" in message(systems[0], "--no-reference")
    assert "no example in common" in message(systems[0], other)
    assert "share a name" in message(f"x={systems[0]}", f"x={systems[1]}")
    assert "plain.jsonl:1" in message(write_lines("plain.jsonl", [{"context": "c"}]))
    assert not (tmp_path / "new").exists()


def test_published_scores(qurious, real_data):
    outcome = qurious("judge", "score", real_data / "published/best-worst/coherence.csv", "--json")
    published = {"sys0": -0.0042, "sys1": 0.2542, "sys2": -0.15, "sys3": -0.1042, "sys4": 0.0042}
    assert outcome.lines[0]["scores"] == pytest.approx(published, abs=5e-5)
    assert "3 junk answers" in outcome.err and "coherence.csv:110: '5'" in outcome.err


def test_the_tests_observe_each_items_mean(qurious, write_lines):
    chance = random.Random(0)
    votes = [[chance.choice([1, 1, 1, 0, -1]) for _ in range(3)] for _ in range(20)]
    answer = {1: "a", 0: "Tie", -1: "B"}
    lines = [f"{n},x,y,{answer[vote]},w{w}" for n, item in enumerate(votes) for w, vote in enumerate(item)]
    file = write_lines("votes.csv", [HEADER, *lines])
    [result] = qurious("judge", "score", file, "--json").lines
    means = [sum(item) / 3 for item in votes]
    # With two systems, both tests come down to Student's.
    student = stats.ttest_ind(means, [-mean for mean in means])
    assert result["scores"]["x"] == -result["scores"]["y"] == pytest.approx(sum(means) / 20)
    assert result["anova"]["F"] == pytest.approx(student.statistic**2)
    assert result["tukey"][0]["p"] == pytest.approx(student.pvalue, rel=1e-2)
    assert "x > y" in qurious("judge", "score", file).out


def test_other_column_names_spellings_junk_and_blanks(qurious, write_lines):
    lines = ["Our study", "Item;Left;System B;Pick;Worker", "1;x;y; a ;w", "", "2;Y;x.;?;w", "3;x;y;;w"]
    options = "--column", "system_a=Left", "--column", "best=pick", "--json"
    [result] = qurious("judge", "score", write_lines("votes.csv", lines), *options).lines
    assert result["scores"] == {"x": 0.5, "y": -0.5}
    assert (len(result["junk"]), result["dropped"]) == (1, {"unanswered": 1})


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["item,system_a,system_b,pick,worker", "1,x,y,A,w"], "--column best=NAME"),
        (["item,system_a,system_b,best_wit,best_fit,worker", "1,x,y,A,B,w"], "best_wit or best_fit"),
        ([HEADER, "1,x,y,x,w"], "votes.csv:2 has 'x'"),
        ([HEADER, "1,x,x,A,w"], "compared with itself"),
        ([HEADER, "1,x,,A,w"], "'system_b' is empty"),
        ([HEADER], "holds none"),
        ([HEADER, *(f"1,x,y{n},A,w" for n in range(50))], "limit of 50 systems"),
    ],
)
def test_mistakes_in_scoring(qurious, write_lines, lines, message):
    assert message in qurious("judge", "score", write_lines("votes.csv", lines), fails=True).err
