import json

import pytest


@pytest.fixture(scope="session")
def zorblat():
    return (
        "Zorblat Engine Works is a Danish multinational shipping company headquartered in Aarhus, "
        "with offices in over 40 countries."
    )


@pytest.fixture
def jsonl(tmp_path):
    def write(*records, name="records.jsonl"):
        path = tmp_path / name
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return path

    return write
