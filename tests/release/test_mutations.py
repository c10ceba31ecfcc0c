"""Every reader gets seeded, damaged files. It may take one or refuse it with a message, and may do nothing else."""

import contextlib
import gzip
import io
import json
import os
import random
import shutil
import zipfile
from pathlib import Path

import py7zr
import pyarrow.parquet
import pytest

from qurious.cli.main import main
from qurious.corpora import glove
from qurious.demo import sample
from qurious.errors import UserError
from qurious.runs import origins

ROUNDS = int(os.environ.get("QURIOUS_TEST_MUTATIONS", 25))
ODD_VALUES = [None, True, -1, 0, 1.5, 10**30, float("nan"), "", " ", "x", "\ud800", [], [[]], [None], {}, {"a": 1}]
ODD_BYTES = [b"\0", b"\xff", b'"', b"\n", b"\r", b",", b"\t", b"{", b"]", b"<", b"&", b"\\", b"-", b"%", b"9" * 30]
PAIR = {"question": "Who built the mill?", "context": "Ada built the mill.", "answer": "Ada", "answer_start": 0}
OUTPUT = {"inputs": PAIR, "prediction": "Who did?", "target": "Who built it?"}
FACT = "The mill is a museum."
FIRS = {"question": PAIR["question"], "answer": "Ada", "fact": FACT, "rfpairs": [{"triple": FACT, "rewrite": "Who?"}]}
TAGGED = {"base_question": "who ?", "base_question_letter_cases": "UP LOW", "facts": ["a mill"], "target": "who ?"}
SPAN = {"start_token": 1, "end_token": 2}
NOTE = {"long_answer": {"start_token": 0, "end_token": 4}, "short_answers": [SPAN], "yes_no_answer": "NONE"}
NQ = {"question_text": "who", "document_text": "<P> Ada did </P>", "annotations": [NOTE], "example_id": 1}
FORUM = "Why does the mill rattle at night?", "The wheel has a loose bolt, and it shakes."
JUDGED = "item,system_a,system_b,best,worker\n1,x,y,A,ann\n2,y,x,B,bo\n3,x,y,tie,ann\n"
CONFIG = {"model_type": "t5", "d_model": 8, "num_layers": 1, "num_heads": 2, "feed_forward_proj": "relu"}
END = {"id": 0, "content": "</s>", "special": True} | dict.fromkeys(
    ["single_word", "lstrip", "rstrip", "normalized"], False
)
TOKENIZER = {"added_tokens": [END], "model": {"type": "WordLevel", "vocab": {"</s>": 0}, "unk_token": "</s>"}}
VECTORS = "mill 1 0.5\nwheel 0 -2e-1\n"


def lines(*records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def open_hub_folder(_):
    return origins.from_huggingface("./hub", with_weights=False)


def packed(kind):
    file, posts = io.BytesIO(), sample._forum(["old mill"], random.Random(0))
    if kind == "7z":
        with py7zr.SevenZipFile(file, "w") as archive:
            archive.writestr(posts, "Posts.xml")
    elif kind == "zip":
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo("vectors.txt"), VECTORS, zipfile.ZIP_DEFLATED)
    else:
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist([PAIR]), file)
    return file.getvalue()


# A sound file, and the command that reads it as `{}`.
FILES = {
    "a.jsonl": (lines(PAIR, PAIR), "read squad {}"),
    "a.jsonl.gz": (gzip.compress(lines(PAIR).encode(), mtime=0), "read squad {}"),
    "a.csv": ('Context;Answer;Question\n"Ada; she built it";Ada;Who?\nBo ran.;Bo;Who ran?\n', "read squad {}"),
    "a.tsv": ("document\tsummary\nA mill opened.\tA mill\n", "read xsum {}"),
    "a.parquet": (packed("parquet"), "read squad {}"),
    "squad.json": (sample._squad(["old mill"], random.Random(0)), "read squad {}"),
    "nq.jsonl": (lines(NQ), "read nq {}"),
    "1.summary": ("[SN]FIRST-SENTENCE[SN]\nA mill.\n[SN]RESTBODY[SN]\nIt opened.\n", "read xsum {}"),
    "firs.json": (json.dumps([FIRS]), "read firs {}"),
    "tagged.json": (json.dumps([TAGGED]), "read firs {}"),
    "Posts.xml": (sample._forum(["old mill"], random.Random(0)), "read community_qa {}"),
    "site.7z": (packed("7z"), "read community_qa {}"),
    "yahoo.xml": (
        "<ystfeed><document><subject>{}</subject><bestanswer>{}</bestanswer></document></ystfeed>".format(*FORUM),
        "read community_qa {}",
    ),
    "topics.csv": ('"3","{}","","{}"\n'.format(*FORUM), "read community_qa {}"),
    "nfL6.json": (json.dumps([{"question": FORUM[0], "answer": FORUM[1], "nbestanswers": []}]), "read community_qa {}"),
    "zhidao.csv": ('title,question,reply,is_best\n{},,"{}",1\n'.format(*FORUM), "read community_qa {}"),
    "texts.txt": ("Who built it?\nWhen?\n", "score squad {} {} --no-meteor"),
    "judged.csv": (JUDGED, "judge score {}"),
    "outputs.jsonl": (lines(OUTPUT), "judge make {} --items 1 --out study{round}"),
    "rewrites.json": (json.dumps([FIRS]), "facts map {} --keep-all"),
    "entities.jsonl": (lines({"name": "Ada", "description": FACT}), "facts describe asked.jsonl --entities {}"),
    "model.gin": ("Transformer.layers = 1\nN = 8\nBATCH_SIZE = %N\nPACK = False\n", "plan --gin_file={}"),
    "bert/metrics.jsonl": (None, "report bert"),
    "bert/inference_eval/firs-metrics.jsonl": (None, "report bert"),
    "bert/inference_eval/firs-000150.jsonl": (None, "report bert"),
    "bert/run.json": (None, lambda _: origins.trained("bert")),
    "bert/checkpoint_150/progress/metadata": (None, lambda _: origins.trained("bert")),
    "glove.txt": (VECTORS, lambda name: glove.read(name, (), 5)),
    "glove.zip": (packed("zip"), lambda name: glove.read(name, (), 5)),
    "hub/config.json": (None, open_hub_folder),
    "hub/spiece.model": (None, open_hub_folder),
    "hub/tokenizer.json": (json.dumps(TOKENIZER), open_hub_folder),
    "hub/qurious.json": (json.dumps({"format": 1, "settings": {"data": {"task": "nq"}}}), open_hub_folder),
}


def with_odd_value(value, chance):
    if not (isinstance(value, dict | list) and value) or chance.random() < 0.1:
        return chance.choice(ODD_VALUES)
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if chance.random() < 0.15:
        del value[key]
    else:
        value[key] = with_odd_value(value[key], chance)
    return value


def mutated(name, content, chance):
    if name.endswith(("json", "jsonl", "metadata")) and chance.random() < 0.7:
        values = content.splitlines() if name.endswith("jsonl") else [content]
        return lines(*(with_odd_value(json.loads(value), chance) for value in values)).encode()
    start = chance.randrange(len(content))
    stop = start + chance.choice([0, 1, 1, 8, len(content)])
    return content[:start] + chance.choice([b"", chance.randbytes(1), chance.choice(ODD_BYTES)]) + content[stop:]


def accepts(reader, name, number):
    if isinstance(reader, str):
        return main(reader.format(name, name, round=number).split()) == 0
    try:
        return bool(reader(name))
    except UserError:
        return False


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_is_read_or_refused(stored, name):
    shutil.copytree("bert/vocabulary", "hub")
    Path("hub/config.json").write_text(json.dumps(CONFIG))
    (content, reader), file, chance = FILES[name], Path(name), random.Random(name)
    content = file.read_bytes() if content is None else content.encode() if isinstance(content, str) else content
    Path("asked.jsonl").write_text(lines({"question": "Who was Ada?", "entity": "Ada"}))
    outcomes = []
    for number in range(ROUNDS + 1):
        file.write_bytes(mutated(name, content, chance) if number else content)
        with contextlib.redirect_stderr(io.StringIO()) as messages:
            outcomes.append(accepts(reader, name, number))
        assert outcomes[-1] or callable(reader) or messages.getvalue().splitlines()[-1].startswith("qurious: ")
    assert outcomes[0] and not all(outcomes)
    assert not list(stored.rglob("*.partial"))
