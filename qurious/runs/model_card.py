"""The README of an exported model. It shows how to write an input, which no other file can."""

from collections import Counter
from collections.abc import Mapping

from qurious.runs import families
from qurious.runs.settings import Settings

EXAMPLE = {
    "context": "The Corliss engine was patented in 1849 in Providence.",
    "answer": "1849",
    "document": "The Corliss engine was patented in 1849. It used less fuel than any engine before it.",
    "question": "When was the Corliss engine patented?",
    "fact": "The Corliss engine is a steam engine.",
    "inputs": "Your text.",
}
CARD = """---
library_name: transformers
tags: [qurious, text2text-generation]
{base}---

# A Qurious model for `{task}`

From `{fields}` it writes `{target}`. It {start}, and this is step {step} of its run.

```python
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

tokenizer, model = AutoTokenizer.from_pretrained("."), AutoModelForSeq2SeqLM.from_pretrained(".")
text = {text!r}
ids = model.generate(**tokenizer(text, truncation=True, return_tensors="pt"))
print(tokenizer.decode(ids[0], skip_special_tokens=True))
```

## Input format

Write each input as `text` is written above, with single spaces. {note}Inputs were cut at {inputs} tokens and
outputs at {targets}. `qurious infer` reads this folder too, and formats records by itself.
"""


def input_text(settings: Settings, record: Mapping[str, str], separator: str) -> str:
    """A record as the text that transformers' tokenizer turns into our ids, if nothing needs cutting."""
    parts = families.spec(settings.data.task).parts(dict(record), Counter())
    texts = [" ".join(f"{part.before} {part.text} {part.after}".split()) for part in parts]
    if settings.transformer and settings.transformer.t5:
        return " ".join(
            f"{part.label}: {text}" if part.label else text for part, text in zip(parts, texts, strict=True)
        )
    return separator.join(texts)


def write(settings: Settings, lengths: Mapping[str, int], separator: str, step: int | None) -> str:
    task, base = settings.data.task, settings.start.pretrained if settings.start.warm else None
    public = base and not base.startswith("/")
    notes = {
        "squad": "The answer comes first, and is marked with « and » where it stands in the passage. ",
        "firs": "The answer, in the middle, may be left out. ",
    }
    return CARD.format(
        base=f"base_model: {base}\n" if public else "",
        task=task,
        fields="` and `".join(families.schema(task).inputs),
        target=families.schema(task).target,
        start=f"began from `{base}`" if public else "began from a local model" if base else "began from random weights",
        step=step or "the exported step",
        text=input_text(settings, EXAMPLE, separator),
        note=notes.get("squad" if task == "nq" else task, ""),
        **lengths,
    )
