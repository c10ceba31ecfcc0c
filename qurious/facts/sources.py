"""Where descriptions come from. A source turns a name into search results, best first."""

import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from qurious import storage
from qurious.console import say
from qurious.corpora import tables
from qurious.corpora.records import Unusable, checked
from qurious.errors import UserError
from qurious.facts.entity_types import defining_noun
from qurious.facts.words import name_key
from qurious.specs.base import Schema

if TYPE_CHECKING:
    from qurious.facts.service import Service

RESULTS = 20  # The paper's number, and the most extracts that Wikipedia gives in one reply.
KEY_VARIABLE = "GOOGLE_API_KEY"
ENTITY_TABLE = Schema(("entity",), ("type",), "description")
MEDIAWIKI = {"format": "json", "formatversion": 2, "maxlag": 5}


class Result(NamedTuple):
    names: list[str]
    description: str
    types: list[str]
    url: str  # The page to credit.


Source = Callable[[str], list[Result]]


def local(path: str) -> Source:
    """A table with `entity` (or `name`), `description` and optional `type`. Names may repeat."""
    index: dict[str, list[Result]] = defaultdict(list)
    blanks = 0
    for place, row in tables.rows(path, [*ENTITY_TABLE.fields, "name"]):
        if "entity" not in row and "name" in row:
            row["entity"] = row.pop("name")
        if isinstance(row.get("type"), list):
            row["type"] = ",".join(map(str, row["type"]))
        try:
            entry = checked(ENTITY_TABLE, row, place, need_target=True)
        except Unusable:
            blanks += 1
            continue
        types = re.findall(r"\w+", entry.get("type", ""))
        index[name_key(entry["entity"])].append(Result([entry["entity"]], entry["description"], types, ""))
    if not index:
        raise UserError(f"{path}: holds no entity with a description")
    if blanks:
        say(f"{path}: skipped {blanks:,} rows with an empty entity or description")
    return lambda name: index.get(name_key(name), [])


def wikipedia(service: "Service", name: str) -> list[Result]:
    # Quotes, colons and the like are operators in Wikipedia's search.
    plain = " ".join(re.findall(r"\w[\w.'’&-]*", name))
    if not plain:
        return []
    search = {"action": "query", "generator": "search", "gsrsearch": plain, "gsrlimit": RESULTS}
    extracts = {"exintro": 1, "explaintext": 1, "exsentences": 2, "exlimit": RESULTS}
    pages = {"prop": "extracts|pageprops|info", "ppprop": "disambiguation", "inprop": "url"}
    reply = service.get(MEDIAWIKI | search | extracts | pages)
    if "query" not in reply and "batchcomplete" in reply:
        return []
    return [
        Result([re.sub(r" \(.*\)$", "", page["title"])], text, defining_noun(text), page.get("fullurl", ""))
        for page in sorted(reply["query"].get("pages", []), key=lambda page: page.get("index", 0))
        if (text := page.get("extract")) and "disambiguation" not in page.get("pageprops", {})
    ]


def wikidata(service: "Service", name: str) -> list[Result]:
    search = {"action": "wbsearchentities", "search": name, "type": "item", "limit": RESULTS}
    results = []
    for item in service.get(MEDIAWIKI | search | {"language": "en", "uselang": "en"})["search"]:
        label, phrase = item.get("label", name), item.get("description", "")
        if phrase and not phrase.startswith("Wikimedia "):  # Its own disambiguation and category pages.
            text = f"{label} is {phrase}."
            names = [label, *item.get("aliases", [])]
            results.append(Result(names, text, defining_noun(text), item.get("concepturi", "")))
    return results


def google(service: "Service", name: str) -> list[Result]:
    results = []
    for element in service.get({"query": name, "limit": RESULTS, "languages": "en"})["itemListElement"]:
        entity = element["result"]
        article, types = entity.get("detailedDescription", {}), entity.get("@type", [])
        if text := article.get("articleBody", "").strip():
            types = [types] if isinstance(types, str) else types
            results.append(Result([entity.get("name", name)], text, types, article.get("url", "")))
    return results


SERVICES = {
    "wikipedia": (wikipedia, "https://en.wikipedia.org/w/api.php"),
    "wikidata": (wikidata, "https://www.wikidata.org/w/api.php"),
    "google": (google, "https://kgsearch.googleapis.com/v1/entities:search"),
}


def online(provider: str, *, url: str | None = None, contact: str = "") -> Source:
    """A service's search. Each reply goes to the cache as it arrives, so no name is asked for twice."""
    from qurious.facts.service import Service

    search, default_url = SERVICES[provider]
    key = os.environ.get(KEY_VARIABLE, "").strip() if provider == "google" else ""
    if provider == "google" and not key:
        raise UserError(f"Google's Knowledge Graph needs an API key: set {KEY_VARIABLE}, or use wikipedia")
    service = Service(url or default_url, contact, key)

    def source(name: str) -> list[Result]:
        digest = hashlib.sha256(json.dumps([service.url, name]).encode()).hexdigest()
        path = storage.cache_home() / "replies" / provider / digest[:2] / f"{digest}.json"
        if path.exists():
            return [Result(*fields) for fields in json.loads(path.read_bytes())]
        try:
            results = search(service, name)
        except (KeyError, TypeError, AttributeError):
            raise service.failure(f"did not answer for {name!r} as {provider} does") from None
        storage.write(path, json.dumps(results))
        return results

    return source
