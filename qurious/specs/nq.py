"""Ask the search query that has this answer in this Wikipedia paragraph. Only the data differs from SQuAD's."""

from qurious.specs import squad

SPEC = squad.SPEC
