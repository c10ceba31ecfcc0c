"""Gin binds here, at the edge: files and flags become plain values, and settings become `config.gin`."""

import ast
import dataclasses
import functools
import re
import sys
import tokenize
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import gin

from qurious.errors import UserError, unknown
from qurious.families import FAMILIES
from qurious.settings import CONFIGURABLES, MACROS, Given, Settings, user_name

_PACKAGE = Path(__file__).parents[1]
BUNDLED = _PACKAGE / "gin" if (_PACKAGE / "gin").is_dir() else _PACKAGE.parent / "gin"
_TEXT_MACROS = {"MODEL_DIR", "DATA", "CACHE", "TFDS_DATA_DIR", "INITIAL_CHECKPOINT_PATH", "PRETRAINED", "GLOVE"}
_T5X_MACROS = {"USE_CACHED_TASKS", "MIXTURE_OR_TASK_MODULE", "LOSS_NORMALIZING_FACTOR", "Z_LOSS", "EVAL_STEPS"}
_SEARCH_PATHS: list[Path] = []
_KINDS = {name: family.config_type for name, family in FAMILIES.items()} | CONFIGURABLES
_FIELDS = [(group, field.name) for group, kind in _KINDS.items() for field in dataclasses.fields(kind)]
_PLACES = MACROS | {user_name(*place): place for place in _FIELDS}  # each gin name's group and field
_CLASSES = dict.fromkeys(name.partition(".")[0] for name in _PLACES if "." in name)


def binding(name: str, value: str) -> str:
    """The gin statement for `--gin.NAME=VALUE`, where a string needs no quotes."""
    try:
        literal = ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError):
        if value[:1] in ("{", "[") and not Path(value).exists() and value[-1] in "}]":
            raise UserError(f"--gin.{name}={value} is not a Python literal; quote the strings inside it") from None
        literal = value if not re.fullmatch(r"%[A-Z_]+", value) else None
        return f"{name} = {value if literal is None else repr(literal)}"
    is_number = isinstance(literal, int | float)
    return f"{name} = {value if is_number and name in _TEXT_MACROS else literal!r}"


def _only_in_t5x(what: str) -> UserError:
    return UserError(
        f"{what} is T5X's own; remove it. Here a model is a file such as --gin_file=models/t5_small.gin, "
        "and docs/migrating.md says what carries over."
    )


def _find(name: str) -> Path | None:
    if name.startswith(("t5x/configs/", "t5x/examples/")):
        raise _only_in_t5x(name)
    return next((folder / name for folder in _SEARCH_PATHS if (folder / name).is_file()), None)


def _is_users(module: str) -> bool:
    return module.partition(".")[0] not in ("__gin__", "__main__")


def _open(name: str) -> IO[str]:
    return Path(_find(name) or name).open(encoding="utf-8-sig")


@functools.cache
def _register() -> dict[str, Any]:
    # Gin's own readers take `tasks/` for a Python package, and crash on some.
    gin.config._FILE_READERS[:] = [(_open, _find)]
    process_import = gin.config.ParseContext.process_import

    def import_quietly(context: Any, statement: Any) -> None:
        if statement.module.partition(".")[0] == "t5x":  # were it installed, its bindings would do nothing
            raise _only_in_t5x(f"the import of {statement.module}, with what is bound in it,")
        if _is_users(statement.module):
            from qurious.runs import user_tasks

            user_tasks.load(statement.module)
        process_import(context, statement)

    gin.config.ParseContext.process_import = import_quietly
    return {name: gin.external_configurable(lambda **values: values, name, "qurious") for name in _CLASSES}


def parse(files: Sequence[str], bindings: Sequence[str], search_paths: Sequence[str] = ()) -> Given:
    """What the files and bindings set; later ones win. A name that nothing uses is refused."""
    configurables = _register()
    _SEARCH_PATHS[:] = [Path(), *map(Path, search_paths), BUNDLED]
    for file in files:
        if not _find(file):
            raise unknown("gin file", file, (str(path.relative_to(BUNDLED)) for path in BUNDLED.rglob("*.gin")))
    # A gin file may import a module that lies beside it, or in the working folder.
    beside = [Path(_find(file) or file).parent for file in files]
    # Not our own folder: its `tasks/` would pass for a user's module of that name that has gone missing.
    folders = [path.absolute() for path in (*_SEARCH_PATHS, *beside)]
    sys.path += [str(path) for path in folders if str(path) not in sys.path and not path.is_relative_to(BUNDLED)]
    gin.clear_config()
    try:
        gin.parse_config_files_and_bindings(files, bindings, finalize_config=False, print_includes_and_imports=False)
        config = gin.config._CONFIG
        defined = [scope for scope, selector in config if selector == "gin.macro"]
        used = {"/".join(each.scopes) for each in gin.config.iterate_references(config) if each.selector == "gin.macro"}
        if missing := used - set(defined):
            raise UserError(f"the macro {min(missing)} is used but not set; add --gin.{min(missing)}=...")
        if scoped := [f"{scope}/{name}" for scope, name in config if scope and name.startswith("qurious.")]:
            raise UserError(f"{scoped[0].replace('qurious.', '')} has a scope, and Qurious reads none; remove it")
        own = used - set(MACROS)  # a user's macros, which serve other bindings
        values = {
            name: gin.config.ConfigurableReference(f"{name}/gin.macro", True).scoped_configurable_fn()
            for name in defined
            if name not in own
        }
        for name, configurable in configurables.items():
            values |= {f"{name}.{field}": value for field, value in configurable().items()}
    except UserError as error:  # gin adds the place, on lines of its own
        raise UserError(" ".join(str(error).split())) from error
    except (ValueError, SyntaxError, OSError, ImportError, RecursionError, tokenize.TokenError) as error:
        if match := re.search(r"No configurable matching '(.+?)'", str(error)):
            raise unknown("gin configurable", match[1], _CLASSES) from error
        raise UserError(f"gin: {' '.join(str(error).split())[:500]}") from error
    given: Given = {}
    for name, value in values.items():
        if name in _T5X_MACROS:
            raise _only_in_t5x(name)
        if name not in _PLACES:
            twin = name.rpartition(".")[2].upper()
            raise unknown("gin name", name, [twin] if twin in MACROS else _PLACES)
        group, field = _PLACES[name]
        given.setdefault(group, {})[field] = value
    if modules := sorted({statement.module for statement in gin.config._IMPORTS if _is_users(statement.module)}):
        given.setdefault("data", {})["modules"] = modules
    return given


def render(settings: Settings) -> str:
    """A gin file that sets everything, as it was resolved."""
    tree = settings.groups()
    lines = [f"import {module}" for module in settings.data.modules]
    lines += [f"{name} = {tree[group][field]!r}" for name, (group, field) in _PLACES.items() if group in tree]
    return "\n".join(lines) + "\n"
