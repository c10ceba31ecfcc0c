"""Stack Exchange dumps: joins each positively scored answer in Posts.xml to its question's title."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from qurious.corpora.markup import XmlStream, file_chunks, plain_text, single_spaced
from qurious.corpora.scratch import scratch_database
from qurious.corpora.streams import suffix
from qurious.errors import UserError

QUESTION, ANSWER = "1", "2"


def posts(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """The line and the attributes of each row of a Posts.xml, or of the one in a .7z."""
    if suffix(path) == ".7z":
        from qurious.corpora.sevenzip import member_chunks

        chunks = member_chunks(path, "Posts.xml")
    else:
        chunks = file_chunks(path)
    stream = XmlStream(str(path))
    parser, found = stream.parser, stream.found

    def start(tag: str, attributes: dict[str, str]) -> None:
        if tag == "row":
            found.append((parser.CurrentLineNumber, attributes))

    parser.StartElementHandler = start
    return stream.parse(chunks)


def pairs(path: Path, tally: Counter[str]) -> Iterator[tuple[str, str]]:
    """Yields (question, answer). Answers that precede their question, as merged ones do, come last."""
    with scratch_database("titles (id INTEGER PRIMARY KEY, title)", "early (parent INTEGER, body)") as sql:
        for line, post in posts(path):
            try:
                if post["PostTypeId"] == QUESTION:
                    title = single_spaced(post.get("Title", ""))
                    sql.execute("INSERT OR REPLACE INTO titles VALUES (?, ?)", (int(post["Id"]), title))
                    continue
                if post["PostTypeId"] != ANSWER:
                    continue
                if int(post["Score"]) < 1:
                    tally["score below 1"] += 1
                    continue
                parent, body = int(post["ParentId"]), plain_text(post.get("Body", ""))
                known = sql.execute("SELECT title FROM titles WHERE id = ?", (parent,)).fetchone()
            except KeyError as error:
                raise UserError(f"{path}:{line}: the post has no {error} attribute; mend the row") from None
            except (ValueError, OverflowError):
                raise UserError(f"{path}:{line}: Id, ParentId and Score must be whole numbers") from None
            if known:
                yield known[0], body
            else:
                sql.execute("INSERT INTO early VALUES (?, ?)", (parent, body))

        join = "SELECT title, body FROM early LEFT JOIN titles ON parent = id ORDER BY early.rowid"
        for title, body in sql.execute(join):
            if title is None:
                tally["question not in the dump"] += 1
            else:
                yield title, body
