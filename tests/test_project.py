"""The bundled gin files and the manual."""

import json
import re
import shlex
from pathlib import Path

import pytest

from qurious.cli.main import parse
from qurious.runs import ginfiles
from qurious.runs.settings import MACROS, Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ROWS = sorted(path.stem for path in ginfiles.BUNDLED.glob("experiments/*_[12][24].gin"))


@pytest.mark.parametrize("file", sorted(ginfiles.BUNDLED.rglob("*.gin")), ids=lambda file: file.stem)
def test_each_gin_file_sets_something_valid(file):
    assert Settings().updated(ginfiles.parse([str(file)], [])) != Settings()


@pytest.mark.parametrize("row", ROWS)
def test_each_row_of_the_paper_has_its_settings(row):
    settings = Settings().updated(ginfiles.parse([f"experiments/{row}.gin"], []))
    width = 768 if row.endswith("12") else 1024
    assert settings.optimizer.learning_rate == pytest.approx(0.05 / width**0.5 / 40_000**0.5, rel=1e-3)
    assert (settings.training.batch_size, settings.training.pack) == (128, False)
    assert ("base" in settings.start.pretrained) == (width == 768)
    assert settings.start.warm == ("no_roberta" not in row and "trans2s" not in row)


def test_the_shared_base_model_has_the_papers_size(qurious):
    plan = json.loads(
        qurious("plan", "--gin_file=experiments/qurious_12.gin", "--gin_file=tasks/xsum.gin", "--json").out
    )
    assert round(plan["parameters"] / 1e6) == 153


def test_every_macro_is_in_the_manual():
    assert set(MACROS) <= set(re.findall(r"`([A-Z_]+)`", (ROOT / "docs/configuration.md").read_text()))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere_and_its_commands_parse(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
    for command in re.findall(r"^(?:\$ )?qurious ([^|>\n]*)", text.replace("\\\n", " "), re.MULTILINE):
        assert parse(shlex.split(command, comments=True)).run
