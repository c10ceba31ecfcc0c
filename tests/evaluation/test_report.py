import json
import re

import pytest

MARKUP = '</script><img src="x" onerror="alert(1)"><!--'


@pytest.fixture
def report(qurious, tmp_path):
    """The page, and the data that its script draws from."""

    def write(*runs):
        qurious("report", *runs, "--out", tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text()
        return page, json.loads(re.search(r'id="data">(.*?)</script>', page)[1])

    return write


def test_scores_and_predictions_of_two_runs(report, make_run, records):
    good = make_run("one/squad", records, lambda record: record["question"])
    poor = make_run("two/squad", records[::-1], lambda record: f"What of {record['answer']}?")
    page, data = report(good, poor)
    assert data["names"] == ["one/squad", "two/squad"]
    assert page.count("Baseline: answer sentence") == 1
    assert '<span class="best">100.00</span>' in page and "100.0–100.0" in page
    [group] = data["groups"]
    assert len(group["examples"]) == len(records)
    assert group["examples"][3] == {
        "inputs": [["context", records[3]["context"]], ["answer", "1803"]],
        "outputs": ["When did mill 3 open?", "When did mill 3 open?", "What of 1803?"],
    }


def test_users_text_stays_text_and_nothing_is_fetched(report, make_run, records):
    run = make_run("<b>run", [{**records[0], "context": MARKUP}], lambda record: MARKUP)
    (run / "config.gin").write_text(MARKUP)
    page, data = report(run)
    assert data["groups"][0]["examples"][0]["outputs"][1] == MARKUP
    assert not re.search(r"<img|<b>run|<link|<!--|<script src|url\(", page)


def test_long_curves_are_thinned_to_their_means(report, make_run):
    _, data = report(make_run("run", metrics=[{"step": n, "loss": n % 2} for n in range(1, 4001)]))
    [chart] = data["charts"]
    assert chart["curves"] == [{"run": 0, "steps": list(range(10, 4001, 10)), "values": [0.5] * 400}]


def test_a_run_that_resumed_diverged_and_is_still_writing(report, make_run):
    losses = [(1, 5.0), (2, 9.0), (2, 4.0), (3, float("nan"))]
    run = make_run("run", metrics=[{"step": step, "loss": loss, "validation_bleu4": 7} for step, loss in losses])
    with (run / "metrics.jsonl").open("a") as file:
        file.write('{"step": 4, "lo')
    page, data = report(run)
    assert [chart["title"] for chart in data["charts"]] == ["Training loss", "Validation BLEU-4"]
    assert data["charts"][0]["curves"][0]["values"] == [5, 4]
    assert "No scores yet" in page


def test_mistakes(qurious, report, make_run, tmp_path):
    run, out = make_run("run", metrics=[{"step": 1}]), ("--out", tmp_path / "report.html")
    assert report(run) == report(run)
    assert "not a run directory" in qurious("report", tmp_path / "absent", *out, fails=True).err
    assert "named twice" in qurious("report", run, run, *out, fails=True).err
    assert "is not a report" in qurious("report", run, "--out", run / "run.json", fails=True).err
    broken = make_run("broken", metrics=[{"step": 1}, "oops", {"step": 2}])
    assert "metrics.jsonl:2" in qurious("report", broken, *out, fails=True).err
