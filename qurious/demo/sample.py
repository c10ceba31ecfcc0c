"""The demo's data. It is synthetic: seeded templates about machines that never existed.

It is written in the corpora's native formats, a Stack Exchange dump and SQuAD's JSON, so the demo takes the
same path as real data. No machine of the validation file occurs in pretraining or in fine-tuning.
"""

import itertools
import json
import random
from pathlib import Path
from xml.sax.saxutils import quoteattr

from qurious import storage

MAKERS = [
    *("Alder", "Birch", "Cedar", "Dover", "Elgin", "Fenwick", "Garnet", "Harlow", "Irwin", "Jasper"),
    *("Keswick", "Linden", "Marlow", "Newton", "Orwell", "Preston", "Quincy", "Radley", "Sutton", "Thorne"),
]
MACHINES = [
    *("engine", "loom", "pump", "press", "lathe", "clock", "lamp", "kiln"),
    *("plough", "mill", "crane", "furnace", "drill", "turbine", "boiler", "camera"),
]
PEOPLE = ["Ada Finch", "Ben Okoro", "Clara Voss", "Dev Anand", "Elsa Berg", "Femi Cole", "Gita Rao", "Hugo Blanc"]
CITIES = ["Leeds", "Lyon", "Turin", "Porto", "Ghent", "Basel", "Bergen", "Osaka"]
MATERIALS = ["iron", "brass", "oak", "steel", "copper", "glass"]
# For each kind of answer: the ways to state it, and the question that it answers.
FACTS = {
    "year": (("It was patented in {}.", "The patent dates from {}."), "When was the {} patented?"),
    "person": (("It was designed by {}.", "{} drew the plans."), "Who designed the {}?"),
    "city": (("The first one was built in {}.", "A workshop in {} built it."), "Where was the {} built?"),
    "material": (("It is made of {}.", "Its frame is {}."), "What is the {} made of?"),
}
ADVICE = {
    "How do I clean the {}?": ("Wipe the {} with a damp cloth.", "Use soap and warm water on the {}."),
    "Why is the {} so loud?": ("The {} rattles when a bolt is loose.", "A dry bearing makes the {} squeal."),
    "Where can I buy the {}?": ("Most markets still sell the {}.", "Look for the {} at an auction."),
    "When should I oil the {}?": ("The {} needs oil every spring.", "Give the {} some oil once a month."),
}
UNSEEN = 32


def write(folder: Path) -> None:
    """Writes `forum/Posts.xml`, `squad/train.json` and `squad/dev.json`."""
    generator = random.Random(0)
    names = [" ".join(pair) for pair in itertools.product(MAKERS, MACHINES)]
    generator.shuffle(names)
    unseen, seen = names[:UNSEEN], names[UNSEEN:]
    storage.write(folder / "forum" / "Posts.xml", _forum(seen, generator))
    storage.write(folder / "squad" / "train.json", _squad(seen * 3, generator))
    storage.write(folder / "squad" / "dev.json", _squad(unseen, generator))


def _facts(generator: random.Random) -> tuple[dict[str, str], list[str]]:
    """An answer of each kind, and sentences that state them, in any order."""
    choices = (list(map(str, range(1840, 1850))), PEOPLE, CITIES, MATERIALS)
    answers = {kind: generator.choice(values) for kind, values in zip(FACTS, choices, strict=True)}
    sentences = [generator.choice(FACTS[kind][0]).format(answer) for kind, answer in answers.items()]
    return answers, generator.sample(sentences, len(sentences))


def _forum(names: list[str], generator: random.Random) -> str:
    rows: list[str] = []
    for name, (title, replies) in itertools.product(names, ADVICE.items()):
        question = len(rows) + 1
        rows.append(f'<row Id="{question}" PostTypeId="1" Score="1" Title={quoteattr(title.format(name))} />')
        for reply in replies:
            body = f"<p>{reply.format(f'<b>{name}</b>')}</p><p>{' '.join(_facts(generator)[1][:2])}</p>"
            links = f'Id="{len(rows) + 1}" PostTypeId="2" ParentId="{question}"'
            rows.append(f'<row {links} Score="{generator.randrange(8)}" Body={quoteattr(body)} />')
    return "\n".join(['<?xml version="1.0" encoding="utf-8"?>', "<posts>", *rows, "</posts>\n"])


def _squad(names: list[str], generator: random.Random) -> str:
    paragraphs = []
    for number, name in enumerate(names):
        answers, sentences = _facts(generator)
        context = " ".join([f"Look at the {name}.", *sentences])
        questions = [
            {
                "id": f"{number}-{kind}",
                "question": FACTS[kind][1].format(name),
                "answers": [{"text": answer, "answer_start": context.index(answer)}],
            }
            for kind, answer in answers.items()
        ]
        paragraphs.append({"context": context, "qas": questions})
    return json.dumps({"version": "1.1", "data": [{"title": "Synthetic machines", "paragraphs": paragraphs}]})
