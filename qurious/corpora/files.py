"""Finds a task's files under DATA, and reads a split from a file's name."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from qurious.corpora import tables, xsum
from qurious.corpora.formats import TABLE, community_format
from qurious.corpora.records import schema_of
from qurious.corpora.streams import PathLike, suffix
from qurious.errors import UserError

Data = PathLike | Sequence[PathLike]

_SPLIT_WORDS = {"train": "train", "test": "test"} | dict.fromkeys(("dev", "val", "valid", "validation"), "validation")
_NATIVE_SUFFIXES = {"community_qa": (".xml", ".7z"), "xsum": (".summary",)}
# What lies beside the data: the rest of a Stack Exchange dump, and Hugging Face's metadata.
_NOT_DATA = re.compile(
    r"(.*-)?(badges|comments|posthistory|postlinks|tags|users|votes|sites)\.(7z|xml)|dataset_(infos?|dict)\.json",
    re.IGNORECASE,
)


def split_of(path: PathLike) -> str | None:
    """The one split that a whole word of the file's own name gives. A site's name gives none."""
    name = Path(path).name.lower()
    if suffix(name) == ".7z" or "stackexchange.com" in name:
        return None
    named = {_SPLIT_WORDS[word] for word in re.findall(r"[^\W\d_]+", name) if word in _SPLIT_WORDS}
    return named.pop() if len(named) == 1 else None


def find(task: str, data: Data) -> list[Path]:
    """Every file that reading `data` depends on, once each, in the order that they are read."""
    schema_of(task)
    patterns = [data] if isinstance(data, str | os.PathLike) else data
    if not patterns or not all(map(str, patterns)):
        raise UserError(f"no data given for {task}; name a file, a folder or a glob")
    found = [path for pattern in patterns for path in _matches(task, Path(pattern).expanduser())]
    # One article named alone is read as it is, even if the official splits leave it out.
    if task == "xsum" and found != [Path(patterns[0])] and not any(map(xsum.is_split_list, found)):
        found += xsum.split_lists_near(path for path in found if suffix(path) == ".summary")
    unique: dict[str, Path] = {}
    for path in found:
        unique.setdefault(os.path.realpath(path), path)
    files = list(unique.values())
    _check_split_names(task, files)
    return files


def _matches(task: str, pattern: Path) -> list[Path]:
    suffixes = (*_NATIVE_SUFFIXES.get(task, ()), *tables.SUFFIXES)
    if pattern.is_file():
        if task == "community_qa" and community_format(pattern) is None:
            raise UserError(f"{pattern}: neither a Stack Exchange Posts.xml nor Yahoo's Webscope XML")
        return [pattern]
    if pattern.exists() and not pattern.is_dir():
        raise UserError(f"{pattern}: a pipe or a device cannot be read twice; save the data in a file")
    tops = [str(pattern)] if pattern.exists() else sorted(glob.glob(str(pattern), recursive=True))  # noqa: PTH207
    if not tops:
        raise UserError(f"{pattern}: no such file or folder; check the path")
    visited: set[Path] = set()
    files = [
        path
        for top in tops
        for path in _walk(Path(top), visited)
        if suffix(path) in suffixes
        and not _NOT_DATA.fullmatch(path.name)
        and (suffix(path) != ".xml" or community_format(path))
    ]
    if not files:
        raise UserError(f"{pattern}: holds no file for {task}, which reads {', '.join(suffixes)}")
    return files


def _walk(path: Path, visited: set[Path]) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    elif path.resolve() not in visited:  # Links are followed, and may form a loop.
        visited.add(path.resolve())
        for name in sorted(child.name for child in path.iterdir()):
            if not name.startswith((".", "__MACOSX", "~$")):
                yield from _walk(path / name, visited)


def _check_split_names(task: str, files: list[Path]) -> None:
    """Refuses layouts in which hashing would silently mix the user's own splits."""
    by_format: dict[str | None, list[Path]] = {}
    for path in files:
        if suffix(path) != ".summary" and not xsum.is_split_list(path):
            # Corpora are mixed as they come: a dump, which has no splits, may lie beside Yahoo's train.csv.
            by_format.setdefault(community_format(path) if task == "community_qa" else TABLE, []).append(path)
    for paths in by_format.values():
        named = [path for path in paths if split_of(path)]
        unnamed = [path for path in paths if not split_of(path)]
        if named and unnamed:
            raise UserError(
                f"{unnamed[0]}: its name gives no split, while {named[0].name} does; "
                "put one of train, validation or test in its name, or leave it out"
            )
        folders = {_SPLIT_WORDS.get(path.parent.name.lower()): path for path in unnamed}
        folders.pop(None, None)
        if len(folders) > 1:
            raise UserError(
                f"{next(iter(folders.values()))}: only a file's own name gives its split, not its folder's; "
                "put one of train, validation or test in each file's name"
            )
