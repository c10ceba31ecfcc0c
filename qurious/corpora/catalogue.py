"""The public corpora that `qurious download` fetches: their addresses, makers and terms."""

import dataclasses
import re
from collections.abc import Sequence

from qurious.errors import UserError, unknown


@dataclasses.dataclass(frozen=True)
class Corpus:
    credit: str
    terms: str
    base: str
    editions: dict[str, tuple[str, ...]]
    """The files of each edition. The first edition is the default."""


CORPORA = {
    "squad": Corpus(
        "SQuAD, by Rajpurkar et al. (2016, 2018)",
        "CC BY-SA 4.0; https://rajpurkar.github.io/SQuAD-explorer/",
        "https://rajpurkar.github.io/SQuAD-explorer/dataset",
        {version: (f"train-v{version}.json", f"dev-v{version}.json") for version in ("1.1", "2.0")},
    ),
    "xsum": Corpus(
        "XSum, by Narayan, Cohen and Lapata (2018)",
        "BBC articles, for research; https://github.com/EdinburghNLP/XSum",
        "https://huggingface.co/datasets/EdinburghNLP/xsum/resolve/main/data",
        {"parquet": tuple(f"{split}-00000-of-00001.parquet" for split in ("train", "validation", "test"))},
    ),
    "nq": Corpus(
        "Natural Questions, by Kwiatkowski et al. (2019)",
        "CC BY-SA 3.0; https://ai.google.com/research/NaturalQuestions",
        "https://storage.googleapis.com/natural_questions/v1.0-simplified",
        {"simplified": ("simplified-nq-train.jsonl.gz", "nq-dev-all.jsonl.gz")},
    ),
    "firs": Corpus(
        "FIRS, by Deschamps, Gollapalli and Ng (2021), with crowdworkers",
        "for academic use; https://github.com/NUS-IDS/ranlp21-fiqv",
        "https://raw.githubusercontent.com/NUS-IDS/ranlp21-fiqv/19910188b7e8a70b8aa9edab27dc4c66aad0b05a/data",
        {"raw": ("train-split.json", "dev-split.json", "test.json")},
    ),
    "glove": Corpus(
        "GloVe, by Pennington, Socher and Manning (2014)",
        "Public Domain Dedication and License 1.0; https://nlp.stanford.edu/projects/glove/",
        "https://huggingface.co/stanfordnlp/glove/resolve/main",
        {"840B": ("glove.840B.300d.zip",), "42B": ("glove.42B.300d.zip",), "6B": ("glove.6B.zip",)},
    ),
    "stackexchange": Corpus(
        "Stack Exchange's data dump, by the sites' contributors",
        "CC BY-SA, with attribution; https://archive.org/details/stackexchange",
        "https://archive.org/download/stackexchange",
        {},
    ),
}


def file_names(name: str, choices: Sequence[str]) -> list[str]:
    """The files of a corpus. `choices` are Stack Exchange sites, or one edition of another corpus."""
    if name not in CORPORA:
        raise unknown("corpus", name, CORPORA)
    if name == "stackexchange":
        if not choices:
            raise UserError("name the sites to fetch, as in: qurious download stackexchange ai superuser")
        return list(dict.fromkeys(map(_site_archive, choices)))
    editions = {edition.lower(): files for edition, files in CORPORA[name].editions.items()}
    if len(choices) > 1:
        raise UserError(f"name one edition of {name}, of {', '.join(CORPORA[name].editions)}")
    edition = choices[0].lower() if choices else next(iter(editions))
    if edition not in editions:
        raise unknown(f"edition of {name}", choices[0], CORPORA[name].editions)
    return list(editions[edition])


def _site_archive(site: str) -> str:
    host = site.lower().removeprefix("https://").removesuffix("/").removesuffix(".7z")
    if not re.fullmatch(r"[a-z0-9]+([.-][a-z0-9]+)*", host):
        raise UserError(f"{site!r} is not a site's name; give one such as ai or ai.stackexchange.com")
    if not host.endswith((".com", ".net", "-posts")):
        last = host.rpartition(".")[2]
        own_domain = last in ("stackoverflow", "superuser", "serverfault", "askubuntu", "stackapps")
        host += ".net" if last == "mathoverflow" else ".com" if own_domain else ".stackexchange.com"
    # Stack Overflow alone is so large that each table has an archive of its own.
    return "stackoverflow.com-Posts.7z" if host.removesuffix("-posts") == "stackoverflow.com" else f"{host}.7z"
