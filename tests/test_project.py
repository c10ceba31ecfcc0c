"""The bundled gin files and the manual."""

import dataclasses
import functools
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from qurious.cli.main import parse
from qurious.data.layouts import Packed
from qurious.families import FAMILIES, family
from qurious.runs import ginfiles
from qurious.settings import MACROS, Settings, checked
from qurious.training import resolution, setup, sharding, step

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ROWS = sorted(path.stem for path in ginfiles.BUNDLED.glob("experiments/*_[12][24].gin"))


@pytest.mark.parametrize("file", sorted(ginfiles.BUNDLED.rglob("*.gin")), ids=lambda file: file.stem)
def test_each_gin_file_sets_something_valid(file):
    settings = Settings().updated(ginfiles.parse([str(file)], []))
    assert settings != Settings()
    for name, fields in settings.models.items():
        assert checked(fields, FAMILIES[name].config_type, name)


@pytest.mark.parametrize("row", ROWS)
def test_each_row_of_the_paper_has_its_settings(row):
    settings = Settings().updated(ginfiles.parse([f"experiments/{row}.gin"], []))
    width = 768 if row.endswith("12") else 1024
    assert settings.optimizer.learning_rate == pytest.approx(0.05 / width**0.5 / 40_000**0.5, rel=1e-3)
    assert (settings.training.batch_size, settings.training.pack) == (128, False)
    assert ("base" in settings.start.pretrained) == (width == 768)
    assert settings.start.warm == ("no_roberta" not in row and "trans2s" not in row)


@functools.cache
def traced(config, training, optimizer):
    """The shapes that a step returns. Rows that differ only in their start share this."""
    settings = Settings(training=training, optimizer=optimizer, models={"Transformer": dataclasses.asdict(config)})
    mesh = sharding.mesh(sharding.Placement(1, 1, 1, 0))
    model = family(settings).model(setup.compute(settings, "cpu", mesh))
    examples = [{"inputs": np.zeros(155, int), "targets": np.zeros(12, int)}] * training.batch_size
    batch = Packed(0).for_training(examples, 0, len(examples), (155 * len(examples), 12 * len(examples)))
    batch, clock = {name: x[None] for name, x in batch.items()}, step.Clock(*np.uint32([1, 0]), *np.float32([1, 1]))
    return step.train_step(model, settings).eval_shape(step.abstract_state(model), batch, clock)


@pytest.mark.parametrize("row", ROWS)
def test_each_row_of_the_paper_traces_its_step(row):
    """The large rows take their sizes from here, so that the tests fetch only the base models."""
    given = ginfiles.parse([f"experiments/{row}.gin", "tasks/xsum.gin"], ["WARM_START = False"])
    if large := row.endswith("24"):
        given["start"]["pretrained"] = given["start"]["pretrained"].replace("large", "base")
        given["Transformer"] = {"width": 1024, "layers": 24, "heads": 16, "mlp_width": 4096}
    settings = resolution.fresh(given)[0]
    state, outcome = traced(family(settings).config, settings.training, settings.optimizer)
    assert outcome.loss.shape == ()
    millions = {"bert": (137, 434), "roberta": (153, 456)}[family(settings).config.family][large]
    assert round(sum(x.size for x in state["weights"].values()) / 1e6) == millions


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
