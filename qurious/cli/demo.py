"""`qurious demo`: pretrains, fine-tunes and evaluates a tiny model with the ordinary commands."""

import argparse
import json
import shlex
from pathlib import Path

from qurious.console import say

SMALL = ["--gin.DROPOUT_RATE=0", "--gin.BATCH_SIZE=12", "--gin.LOG_PERIOD=100", "--gin.EVAL_PERIOD=1000"]
SMALL += ['--gin.TASK_FEATURE_LENGTHS={"inputs": 96, "targets": 24}']
REAL = """
For real data:

  qurious download stackexchange cooking --out dumps
  qurious download squad --out squad
  qurious train --gin_file=models/roberta_base.gin --gin_file=tasks/community_qa.gin \\
    --gin.DATA=dumps --gin.MODEL_DIR=runs/qurious
  qurious train --gin_file=tasks/squad.gin --gin.INITIAL_CHECKPOINT_PATH=runs/qurious \\
    --gin.DATA=squad --gin.MODEL_DIR=runs/squad
  qurious eval runs/squad"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dir", type=Path, default=Path("runs/demo"), help="for its data and runs (default: %(default)s)"
    )


def _stage(title: str, *argv: str) -> None:
    from qurious.cli.main import parse

    say(f"\n== {title}\n$ qurious {shlex.join(argv)}")
    args = parse(argv)
    args.run(args)


def run(args: argparse.Namespace) -> None:
    from qurious.demo import sample

    data, pretrained, tuned = (args.dir / name for name in ("sample", "pretrained", "tuned"))
    say(f"The sample in {data} is synthetic: it is generated from templates.")
    sample.write(data)
    forum = ["--gin_file=models/tiny.gin", "--gin_file=tasks/community_qa.gin", f"--gin.DATA={data / 'forum'}"]
    _stage(
        "Pretrain on forum answers", "train", *forum, f"--gin.MODEL_DIR={pretrained}", "--gin.TRAIN_STEPS=200", *SMALL
    )
    squad = [
        "--gin_file=tasks/squad.gin",
        f"--gin.INITIAL_CHECKPOINT_PATH={pretrained}",
        f"--gin.DATA={data / 'squad'}",
    ]
    _stage("Fine-tune on passages", "train", *squad, f"--gin.MODEL_DIR={tuned}", "--gin.TRAIN_STEPS=400", *SMALL)
    _stage("Evaluate on passages that it never saw", "eval", str(tuned), "--no-meteor")

    results = tuned / "inference_eval"
    latest = json.loads((results / "squad-metrics.jsonl").read_bytes().splitlines()[-1])
    examples = [json.loads(line) for line in (results / latest["predictions"]).read_bytes().splitlines()]
    for example in examples[:20:5]:
        inputs = example["inputs"]
        print(f"\nPassage:  {inputs['context']}\nAnswer:   {inputs['answer']}\nQuestion: {example['prediction']}")
    exact = sum(example["prediction"] == example["target"] for example in examples)
    print(f"\n{exact} of {len(examples)} questions about unseen passages match exactly ({exact / len(examples):.0%}).")
    print(REAL)
