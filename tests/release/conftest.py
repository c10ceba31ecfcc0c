import shutil
from pathlib import Path

import pytest


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """A copy of the stored runs and their data, as the working folder."""
    monkeypatch.chdir(folder := shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "stored"))
    return folder
