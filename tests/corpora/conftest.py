import json
from xml.sax.saxutils import quoteattr

import pytest


@pytest.fixture
def write(tmp_path):
    """Writes bytes, text, or records as JSON Lines, to a file under tmp_path."""

    def write(name, content):
        if isinstance(content, list):
            content = "".join(json.dumps(record) + "\n" for record in content)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(scope="session")
def posts_xml():
    """A dump of questions, (id, title), and answers, (id of the question, score, body)."""

    def posts_xml(*posts):
        rows = [
            f'<row Id="{post[0]}" PostTypeId="1" Score="0" Title={quoteattr(post[1])} Body="Details" />'
            if len(post) == 2
            else f'<row Id="{10**6 + n}" PostTypeId="2" ParentId="{post[0]}" Score="{post[1]}" '
            f"Body={quoteattr(post[2])} />"
            for n, post in enumerate(posts)
        ]
        return "\n".join(['\ufeff<?xml version="1.0" encoding="utf-8"?>', "<posts>", *rows, "</posts>"])

    return posts_xml
