"""A user's seqio task as a corpus, and the import of the modules that register it."""

import functools
import importlib
import importlib.metadata
import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from qurious.console import say
from qurious.corpora.records import Example
from qurious.data import formatting
from qurious.data.subwords import Subwords
from qurious.errors import UserError
from qurious.runs.corpus import Corpus, contents, key, stored_contents
from qurious.settings import Data
from qurious.specs import SCHEMAS
from qurious.specs.base import Record

if TYPE_CHECKING:
    from qurious.tasks.user import Provider


def load(module: str) -> None:
    """Imports a module by its name or its file, after TensorFlow has been made quiet and kept off the GPUs."""
    from qurious.tasks import user

    file = Path(module).expanduser().absolute() if module.endswith(".py") else None
    _search([Path.cwd(), *([file.parent] if file else [])])
    name = file.stem if file else module
    with user.blamed(f"importing {module}"):
        try:
            importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
            raise UserError(
                f"the module {module} is not in the working folder or on PYTHONPATH; `qurious eval` also takes "
                "--module FILE.py"
            ) from None


def provider(data: Data, manifest: Mapping[str, Any] | None = None) -> "Provider":
    """The run's task. Its cache's `manifest` recalls where the modules lay, and what gin bound in them."""
    from qurious.tasks.user import Provider, blamed

    seen = (manifest or {}).get("imports", {})
    if not data.modules:
        raise UserError(f"the task {data.task} needs the module that registers it: import it in gin, or give --module")
    _search([Path.cwd(), *seen.get("folders", ())])
    for module in data.modules:
        load(module)
    if seen.get("bindings"):
        import gin

        with blamed("binding the run's gin settings"), gin.unlock_config():
            gin.parse_config(seen["bindings"])
    return Provider(data.task, data.tfds_data_dir)


def refuse_namesake(data: Data) -> None:
    """The name alone says which fields a run reads, in `infer` too, so it cannot mean two tasks."""
    if data.task in SCHEMAS and data.modules and "seqio" in sys.modules:
        from qurious.tasks import user

        if data.task in user.names():
            raise UserError(
                f"{' or '.join(data.modules)} registers a seqio task named {data.task}, which is also a built-in "
                f"task; give yours another name, such as my_{data.task}"
            )


def _search(folders: Sequence[str | Path]) -> None:
    sys.path += [name for name in dict.fromkeys(map(str, folders)) if name not in sys.path]
    importlib.invalidate_caches()


def _bindings() -> str:
    """What gin binds in a user's configurables, with the macros that those bindings use."""
    import gin

    config = gin.config._CONFIG
    theirs = {name: config[name] for name in config if not name[1].startswith(("qurious.", "gin.macro"))}
    while macros := {("/".join(each.scopes), each.selector) for each in gin.config.iterate_references(theirs)} & (
        config.keys() - theirs.keys()
    ):
        theirs |= {name: config[name] for name in macros}
    text = gin.config._config_str(theirs) if theirs else ""
    # Only dynamic registration needs the imports, and without them a module may be renamed.
    return text if "__gin__" in text else re.sub(r"(?m)^(import|from) .*\n", "", text)


class UserCorpus(Corpus):
    def __init__(self, data: Data, lengths: Mapping[str, int]) -> None:
        if data.paths:
            raise UserError(f"the seqio task {data.task} names its own data; leave DATA and --data out")
        self.data, self.name, self.lengths, self.files = data, data.task, lengths, []
        self.provider = provider(data)
        # A mixture is validated on one split, which none of its tasks may then report.
        splits = [set(each) for each in self.provider.splits.values() if each.keys() - {"train"}]
        self.named_splits = {"train"} | (set.intersection(*splits) if splits else set())
        self._same_ids: dict[tuple[str, str, str], bool] = {}

    @functools.cached_property
    def notes(self) -> dict[str, Any]:
        modules = [sys.modules[Path(name).stem if name.endswith(".py") else name] for name in self.data.modules]
        tops = [sys.modules[module.__name__.partition(".")[0]] for module in modules]
        places = [Path(place) for top in tops for place in getattr(top, "__path__", None) or [str(top.__file__)]]
        imports = {"folders": sorted({str(place.absolute().parent) for place in places}), "bindings": _bindings()}
        return {"rates": self.provider.rates(), "cache_epochs": self.data.cache_epochs, "imports": imports}

    @functools.cached_property
    def fingerprint(self) -> str:
        from qurious.tasks import sources, user

        data = []
        for name, task in self.provider.tasks.items():
            for split in sorted(self.provider.splits[name].values()):
                with user.blamed(f"the {split} split of the seqio task {name}"):
                    files = sources.files(task, split)
                    data.append([name, split, stored_contents(files) if files else sources.digest(task, split)])
        vocabularies = [each and each.digest for each in self._vocabularies]
        settings = [self.data.task, self.lengths, self.data.cache_epochs, self.notes["rates"]]
        code = [contents(self._modules()), self.notes["imports"]["bindings"], importlib.metadata.version("seqio")]
        return key(settings, data, vocabularies, code, self.code())

    def _modules(self) -> list[Path]:
        """The modules' files, and those of the user's other modules that were imported from beside them."""
        folders, found = self.notes["imports"]["folders"], set()
        packages = {name.partition(".")[0] for name in self.data.modules}
        for name, module in list(sys.modules.items()):
            file, top = getattr(module, "__dict__", {}).get("__file__"), name.partition(".")[0]
            if not isinstance(file, str) or top in ("qurious", "__main__") or not file.endswith(".py"):
                continue
            beside = any(Path(file).is_relative_to(folder) for folder in folders) and "site-packages" not in file
            if (top in packages or beside) and Path(file).is_file():
                found.add(Path(file))
        return sorted(found)

    @functools.cached_property
    def _vocabularies(self) -> list[Subwords | None]:
        from qurious.tasks import user, vocabulary

        theirs = [self.provider.vocabulary(name, feature) for name in self.provider.tasks for feature in user.FEATURES]
        with user.blamed(f"the vocabulary of the seqio task {self.name}"):
            return [vocabulary.as_subwords(each) for each in {id(each): each for each in theirs}.values()]

    def own_vocabulary(self) -> Subwords | None:
        digests = {each and each.digest for each in self._vocabularies}
        return self._vocabularies[0] if len(digests) == 1 else None

    def read(self, tally: Counter[str], *, train: bool = True) -> Iterator[Example]:
        empty = set(self.provider.tasks) if train else set()
        for example in self.provider.read(self.lengths, self.data.cache_epochs, tally, train):
            empty.discard(example.source)
            yield example
        if empty:
            raise UserError(f"the seqio task {min(empty)} gives no example with a target")

    def encode(self, formatter: Any, records: Sequence[Record], tally: Counter[str]) -> list[formatting.Example]:
        """Text goes through the run's formatter, as it will in `infer`. Ids are kept only where they mean the same."""
        texts = [
            {name: "" if name in each["ids"] else each[name] for name in ("inputs", "targets")} for each in records
        ]
        examples, ours = formatter.encode(texts, tally), formatter.vocabulary
        for record, example in zip(records, examples, strict=True):
            for feature in ("inputs", "targets"):
                same = self._is_same(record["task"], feature, ours)
                if (ids := record["ids"].get(feature)) is None:
                    continue
                if not same:
                    raise UserError(
                        f"the seqio task {record['task']} has another vocabulary than the model, and its {feature} "
                        f"cannot be tokenised again, since they are not the tokens of {feature}_pretokenized. Give its "
                        "features the model's vocabulary: qurious.tasks.Vocabulary.load(FOLDER)"
                    )
                opening = ours.opening if feature == "inputs" and ids[:1] != ours.opening else []
                ids, room = [*opening, *ids], formatter.lengths[feature] - 1
                tally[f"{feature.removesuffix('s')} cut"] += len(ids) > room
                example[feature] = np.array([*ids[:room], ours.end], np.int32)
        return examples

    def _is_same(self, task: str, feature: str, ours: Subwords) -> bool:
        from qurious.tasks.vocabulary import same_ids

        if (place := (task, feature, ours.digest)) not in self._same_ids:
            self._same_ids[place] = same_ids(self.provider.vocabulary(task, feature), ours)
            if not self._same_ids[place] and feature == "targets":
                say(f"The text of {task} is tokenised with the model's vocabulary, not the task's own.")
        return self._same_ids[place]
