import csv
import datetime
import gzip
import io
import json

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qurious.corpora.tables import lines, rows, spreadsheet_safe
from qurious.errors import UserError

FIELDS = ["document", "summary"]
RECORDS = [{"document": 'Rain, "heavy";\nthen sun.', "summary": "Météo"}, {"document": "B", "summary": "b"}]


def delimited(records=RECORDS, header=FIELDS, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *(map(record.get, FIELDS) for record in records)])
    return text.getvalue()


def values(path, **options):
    return [row for _, row in rows(path, FIELDS, **options)]


JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
SAVED = {
    "plain.csv": delimited(),
    "mark.csv": "\ufeff" + delimited(),
    "crlf.CSV": delimited(lineterminator="\n").replace("\n", "\r\n"),
    "semicolons.csv": "sep=;\r\n" + delimited(delimiter=";"),
    "tabs.tsv": delimited(delimiter="\t"),
    "case.csv": delimited(header=[" Document", "SUMMARY "]),
    "title.csv": 'Summary\n"News, 2024",,\n\n' + delimited() + ",\n\n",
    "joined.csv": delimited(RECORDS[:1]) + "\ufeff" + delimited(RECORDS[1:]),
    "packed.csv.gz": gzip.compress(delimited().encode()),
    "lines.jsonl": "\ufeff\n" + JSON_LINES.replace("\n", "\r\n\r\n"),
    "lines.json": JSON_LINES,
    "array.json": json.dumps(RECORDS, indent=2).replace('"summary"', '"Summary"'),
    "wrapped.json": json.dumps({"data": RECORDS, "version": 1.1}),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(write, name):
    assert values(write(name, SAVED[name])) == RECORDS


def test_parquet_gives_values_that_json_can_hold(tmp_path):
    table = pyarrow.Table.from_pylist([record | {"day": datetime.date(2020, 1, 2)} for record in RECORDS])
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    assert values(tmp_path / "a.parquet") == [record | {"day": "2020-01-02"} for record in RECORDS]


def test_an_unquoted_tsv_keeps_its_quotations(write):
    path = write("a.tsv", 'document\tsummary\n"No," she said.\tA "no".\nB\tb\n')
    assert values(path) == [{"document": '"No," she said.', "summary": 'A "no".'}, RECORDS[1]]


@given(
    st.lists(st.fixed_dictionaries(dict.fromkeys(FIELDS, st.text('ab,;\t"\n é').map("x{}".format))), max_size=4),
    st.sampled_from(",;\t"),
)
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, records, separator):
    path = tmp_path_factory.getbasetemp() / "property.csv"
    path.write_bytes(delimited(records, delimiter=separator).encode())
    assert values(path) == records


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()


@given(
    st.lists(st.dictionaries(st.text("xyz"), SCALARS | st.lists(SCALARS, max_size=3), max_size=3), max_size=4),
    st.sampled_from([None, 1]),
    st.integers(1, 40),
)
def test_json_streams_rightly_across_any_chunk_boundary(tmp_path_factory, records, indent, chunk):
    path = tmp_path_factory.getbasetemp() / "property.json"
    path.write_text(json.dumps(records, indent=indent))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("qurious.corpora.json_rows._CHUNK", chunk)
        assert values(path) == records


@pytest.mark.parametrize(("name", "numbers"), [("title.csv", [5, 7]), ("lines.jsonl", [2, 4]), ("array.json", [2, 6])])
def test_each_row_comes_with_the_line_it_starts_on(write, name, numbers):
    path = write(name, SAVED[name])
    assert [place for place, _ in rows(path, FIELDS)] == [f"{path}:{number}" for number in numbers]


def test_columns_can_be_named_and_even_swapped(qurious, write):
    path = write("a.csv", "Report\nBody,Document\nLong.,Short.\n")
    read = qurious("read", "xsum", path, "--column", "document=body", "--column", "summary=document")
    assert read.lines == [{"document": "Long.", "summary": "Short."}]
    assert "no column 'bdy'" in qurious("read", "xsum", path, "--column", "document=bdy", fails=True).err
    assert "did you mean 'document'" in qurious("read", "xsum", path, "--column", "docment=a", fails=True).err


BROKEN = {
    "a.jsonl": (JSON_LINES + "{oops\n", "a.jsonl:3: broken JSON"),
    "b.jsonl": ("[1]\n", "b.jsonl:1: a record must be a JSON object"),
    "c.jsonl": ("[" * 100_000, "c.jsonl:1: broken JSON (nested too deeply)"),
    "d.jsonl": (JSON_LINES + '{"document": "a"}', "d.jsonl:3: the field 'summary' is missing"),
    "a.json": (SAVED["array.json"][:-2], "a.json:9: broken JSON"),
    "b.json": (SAVED["array.json"].replace('"B"', "B"), "b.json:7: broken JSON"),
    "a.csv": ("document,summary\na,b\nc,d,e\n", "a.csv:3: 3 cells under a header of 2"),
    "b.csv": ('document,summary\n"a,b\nc,d\n', "b.csv:2: broken quoting"),
    "c.csv": ("My notes;\ntext;title\na;b\n", "document, summary. If it is 'text, title', rename its columns"),
    "d.csv": ("document,summary,Summary\na,b,c\n", "d.csv:1: two columns are named 'summary'"),
    "e.csv": (delimited().encode("cp1252"), "e.csv: not UTF-8"),
    "f.csv": ("", "f.csv: holds no records"),
    "a.csv.gz": (SAVED["packed.csv.gz"][:-9], "a.csv.gz: broken gzip"),
    "a.parquet": ("PAR1", "a.parquet: broken Parquet"),
    "a.xlsx": ("PK", "a.xlsx: cannot read a .xlsx file"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_gets_one_message_with_the_place(qurious, write, name):
    content, message = BROKEN[name]
    assert message in qurious("read", "xsum", write(name, content), fails=True).err


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_an_endless_record_meets_the_limit(write, monkeypatch, name):
    for module in ("streams", "json_rows"):
        monkeypatch.setattr(f"qurious.corpora.{module}.MAX_RECORD_CHARACTERS", 1000)
    with pytest.raises(UserError, match=":1: this record is over the limit of 1,000"):
        values(write(name, '{"document": "' + "a" * 3_000_000))


def test_lines_keep_blanks_and_split_on_line_endings_alone(write):
    assert list(lines(write("a.txt", "\ufeffa\u2028b\r\n\r\n c\n"))) == ["a\u2028b", "", " c"]


def test_formulas_are_defused_and_text_is_left_alone():
    for text in ("=1+1", "+1", "-A1", "@SUM(A1)", "\tx", "  =1"):
        assert spreadsheet_safe(text) == f"'{text}"
    for text in ("", "Is 1+1=2?"):
        assert spreadsheet_safe(text) == text
