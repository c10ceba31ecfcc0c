"""Installs spaCy's English model into the environment of the Python that runs this script.

The model is not on PyPI. With micromamba it comes from conda-forge, and otherwise from `spacy download`.
"""

import importlib.util
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

MODEL = "en_core_web_sm"
CONDA_PACKAGE = f"spacy-model-{MODEL}=3.8"  # A model works with one minor version of spaCy.


def from_conda_forge() -> None:
    site_packages = Path(sysconfig.get_path("purelib"))
    # Beside its destination, so that the last step is a rename and a kill leaves no half of a model.
    with tempfile.TemporaryDirectory(dir=site_packages, prefix=".") as scratch:
        prefix = Path(scratch) / "environment"
        options = ["--yes", "--quiet", "--no-deps", "--always-copy", "--override-channels", "--channel=conda-forge"]
        subprocess.run(["micromamba", "create", *options, "--prefix", prefix, CONDA_PACKAGE], check=True)
        [metadata] = prefix.rglob(f"{MODEL}-*-info")
        for folder in (metadata, metadata.with_name(MODEL)):
            shutil.rmtree(site_packages / folder.name, ignore_errors=True)
            folder.rename(site_packages / folder.name)


def main() -> None:
    if importlib.util.find_spec(MODEL):
        return
    if shutil.which("micromamba"):
        from_conda_forge()
    else:
        subprocess.run([sys.executable, "-m", "spacy", "download", MODEL], check=True)


if __name__ == "__main__":
    main()
