"""Gets a token cache onto the disk of every host, since only a local file can be memory-mapped."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from qurious import hosts, storage
from qurious.data.cache import Cache
from qurious.errors import UserError
from qurious.runs.corpus import key
from qurious.runs.preparation import building

MANIFEST = "manifest.json"


def shared_cache(find: Callable[[], str], run: storage.AnyPath | None, bucket: str | None = None) -> Cache:
    """Call on every host. The first runs `find`, which builds or names a cache, while the others wait.

    Hosts that cannot see that cache copy it by way of `run`, a folder that all of them share. If `bucket`, the run's
    CACHE, is remote, a cache that was built here is uploaded to it.
    """
    remote = bucket if bucket and storage.is_remote(bucket) else None

    def locate() -> tuple[str, str]:
        location = find()
        if remote and not storage.is_remote(location):
            _publish(storage.path(location), storage.path(remote))
        if (identity := _identity(storage.path(location))) is None:
            raise UserError(f"{location} is not a token cache; `qurious prepare` builds one")
        return location, identity

    location, identity = hosts.on_leader(locate)
    visible = not storage.is_remote(location) and _identity(storage.path(location)) == identity
    own = Path(storage.path(location)) if visible else storage.cache_home() / "tokens" / f"copy-{identity}"
    if all(hosts.gather(own.exists)):
        return Cache(own)
    if source := location if storage.is_remote(location) else remote:
        hosts.gather(lambda: _download(storage.path(source), own))
    elif run is None:
        raise UserError(f"not every host can read {location}; set CACHE to a folder or a bucket that they share")
    else:
        parcel = run / f".tokens-{identity}"
        hosts.on_leader(lambda: _copy(storage.path(location), parcel))
        hosts.gather(lambda: _download(parcel, own))
        hosts.on_leader(parcel.rmtree)
    return Cache(own)


def _manifest(folder: storage.AnyPath) -> dict[str, Any] | None:
    try:
        return json.loads((folder / MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


def _identity(folder: storage.AnyPath) -> str | None:
    """The manifest holds the digest of every array."""
    return key(manifest) if (manifest := _manifest(folder)) else None


def _publish(folder: storage.AnyPath, bucket: storage.AnyPath) -> None:
    if (there := _identity(bucket)) is None:
        hosts.say(f"Uploading the token cache to {bucket}.")
        _copy(folder, bucket)
    elif there != _identity(folder):
        raise UserError(f"{bucket} was built from other data or settings; choose another CACHE, or leave DATA out")


def _download(source: storage.AnyPath, folder: Path) -> None:
    with building(folder) as scratch:  # one copy serves all the processes of a machine
        if scratch:
            _copy(source, storage.path(scratch))
            try:
                Cache(scratch).verify()
            except UserError as error:
                raise UserError(str(error).replace(str(scratch), str(source))) from error


def _copy(source: storage.AnyPath, destination: storage.AnyPath) -> None:
    """The manifest goes last, so that a copy which was cut short is no cache."""
    if (manifest := _manifest(source)) is None:
        raise UserError(f"this host cannot see {source}; every host must be able to read and write MODEL_DIR")
    vocabulary = [f"vocabulary/{file.name}" for file in (source / "vocabulary").iterdir()]
    for name in [*manifest["files"], *vocabulary, MANIFEST]:
        if ".." in Path(name).parts or Path(name).is_absolute():
            raise UserError(f"{source / MANIFEST} names {name}, which lies outside the cache; build it again")
        if not storage.is_remote(destination):
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
        with (source / name).open("rb") as old, (destination / name).open("wb") as new:
            shutil.copyfileobj(old, new, 1 << 24)
