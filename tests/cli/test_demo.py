import random
import subprocess
import sys

import qurious as library


def share_exact(tuned, inputs, records):
    found = library.load(tuned).generate(inputs)
    return sum(text == record["question"] for text, record in zip(found, records, strict=True)) / len(records)


def test_it_asks_the_right_questions_only_when_it_sees_the_right_passages(demo, tuned, unseen):
    share = share_exact(tuned, unseen, unseen)
    assert share >= 0.9
    assert f"match exactly ({share:.0%})" in demo[1].out
    assert "synthetic" in demo[1].err
    assert share_exact(tuned, random.Random(0).sample(unseen, len(unseen)), unseen) < 0.1


def test_no_unseen_machine_is_in_the_training_data(demo, unseen):
    seen = "".join((demo[0] / "sample" / file).read_text() for file in ("forum/Posts.xml", "squad/train.json"))
    assert not [name for record in unseen if (name := record["context"].split(".")[0].split(" the ")[1]) in seen]


def test_evaluation_needs_no_tensorflow_torch_or_network(tuned):
    program = f"""
import sys
from qurious.cli.main import main
connections, network = [], ("socket.connect", "socket.getaddrinfo")
sys.addaudithook(lambda event, details: event in network and connections.append(details))
assert main(["eval", {str(tuned)!r}, "--no-meteor"]) == 0
print(connections, [name for name in ("tensorflow", "seqio", "torch", "transformers", "spacy") if name in sys.modules])
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout.endswith("[] []\n")
