"""The wheel, unpacked away from the checkout, and the contributor's page followed in it."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCES = {"qurious": "qurious", "tasks": "qurious/tasks", "gin": "qurious/gin"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    for name in SOURCES:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=folder, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("dist/*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def test_the_wheel_adds_one_import_name_and_lacks_no_file(site):
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == ["qurious"]
    for name, place in SOURCES.items():
        files = [path.relative_to(site.parent / name) for path in (site.parent / name).rglob("*.*")]
        assert files and [file for file in files if not (site / place / file).exists()] == []


def test_a_new_task_and_model_work_offline_beside_a_tasks_module_of_the_users(site, tmp_path):
    blocks = re.findall(r"```python\n# (\S+)\n(.*?)```", (ROOT / "docs/contributing.md").read_text(), re.DOTALL)
    assert len(blocks) == 4
    for name, text in blocks:
        (site / "qurious" / name.removeprefix("qurious/")).write_text(text)
    (tmp_path / "tasks.py").write_text("raise SystemExit('not for Qurious')")
    rows = [f"The {word} mill opened.,{word.upper()}" for word in ("red", "old", "big", "icy")]
    (tmp_path / "train.csv").write_text("\n".join(["Article,Headline", *rows]))
    program = f"""
import sys
connections, network = [], ("socket.connect", "socket.getaddrinfo")
sys.addaudithook(lambda event, details: event in network and connections.append(details))
from qurious.cli import main
assert main.__file__.startswith({str(site)!r})
files = ["--gin_file=models/bag.gin", "--gin_file=tasks/headline.gin"]
assert not main.main(["train", *files, "--gin.DATA=train.csv", "--gin.MODEL_DIR=run", "--gin.TRAIN_STEPS=300"])
assert not main.main(["infer", "run", "--article", "The old mill opened."])
assert not main.main(["eval", "run", "--split", "train", "--no-meteor", "--json"])
assert not connections
"""
    environment = os.environ | {"PYTHONPATH": str(site)}
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment, capture_output=True)
    assert not done.returncode, done.stderr.decode()
    inferred, scores = map(json.loads, done.stdout.splitlines())
    assert inferred["prediction"] == "OLD"
    assert (scores["rouge1"], scores["baseline"]["system"]) == (100, "baseline: lead sentence")
