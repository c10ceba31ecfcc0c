"""The README of an exported model. It shows how to write an input, which no other file can."""

from collections import Counter
from collections.abc import Mapping

from qurious.families import Family

EXAMPLE = {
    "context": "The Corliss engine was patented in 1849 in Providence.",
    "answer": "1849",
    "document": "The Corliss engine was patented in 1849. It used less fuel than any engine before it.",
    "question": "When was the Corliss engine patented?",
    "fact": "The Corliss engine is a steam engine.",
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


def input_text(family: Family, record: Mapping[str, str], separator: str) -> str:
    """A record as the text that transformers' tokenizer turns into our ids, if nothing needs cutting."""
    parts = family.spec.parts(dict(record), Counter())
    texts = [" ".join(f"{part.before} {part.text} {part.after}".split()) for part in parts]
    if family.formatting == "labelled":
        return " ".join(
            f"{part.label}: {text}" if part.label else text for part, text in zip(parts, texts, strict=True)
        )
    return separator.join(texts)


def write(family: Family, separator: str, step: int | None) -> str:
    settings, schema = family.settings, family.spec.schema
    base = settings.start.pretrained if settings.start.warm else None
    public = base and not base.startswith("/")
    return CARD.format(
        base=f"base_model: {base}\n" if public else "",
        task=settings.data.task,
        fields="` and `".join(schema.inputs),
        target=schema.target,
        start=f"began from `{base}`" if public else "began from a local model" if base else "began from random weights",
        step=step or "the exported step",
        text=input_text(family, dict.fromkeys(schema.inputs, "Your text.") | EXAMPLE, separator),
        note=f"{family.spec.note} ".lstrip(),
        **family.lengths,
    )
