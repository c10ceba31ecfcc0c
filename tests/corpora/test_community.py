import json
from collections import Counter

import py7zr
import pytest
from lxml import etree
from selectolax.lexbor import LexborHTMLParser

from qurious.corpora.reading import read

TITLE, BODY = "Why is the sky blue?", "Air scatters blue light more than red."
PAIR = {"answer": BODY, "question": TITLE}


@pytest.mark.parametrize(
    ("exported", "read_as"),
    [
        ("<p>Air scatters <b>blue</b> light.</p>\n<pre>n &lt; 2</pre>\n", "Air scatters blue light. n < 2"),
        ("<p> starts a paragraph, and it needs no end tag.", None),
        ("Wrap the words in <b>bold</b>", None),
    ],
)
def test_an_exported_answer_loses_its_tags_only_if_it_is_wholly_html(write, exported, read_as):
    [example] = read("community_qa", write("posts.jsonl", [{"question": TITLE, "answer": exported}]), tally=Counter())
    assert example.record["answer"] == (read_as or exported)


def test_answers_are_joined_filtered_and_counted(write, posts_xml):
    dump = posts_xml(
        (2, 3, "<p>It was merged from an older question.</p>"),
        (1, TITLE),
        (1, 1, BODY),
        (1, 5, f"<p>{BODY.upper()}</p>"),
        (1, 0, "Nobody knows."),
        (1, 2, '<img src="sky.png">'),
        (9, 2, "Its question was deleted."),
        (1, 2, "Parce que l'air diffuse la lumière bleue beaucoup plus que la lumière rouge du soleil."),
        (2, "Why does this come first?"),
    )
    tally = Counter()
    examples = list(read("community_qa", write("Posts.xml", dump), tally=tally))
    assert [example.record for example in examples] == [
        PAIR,
        {"answer": "It was merged from an older question.", "question": "Why does this come first?"},
    ]
    reasons = [
        "duplicate",
        "score below 1",
        "empty answer",
        "question not in the dump",
        "not in the chosen language",
    ]
    assert tally == dict.fromkeys(reasons, 1)


def test_html_becomes_text_and_code_survives(qurious, write, posts_xml):
    body = (
        "<h1>Use</h1><ul><li>a <b>ge</b>neric</li><li>list&nbsp;&amp;<br/>more</li></ul>"
        "<!-- language: java -->"
        '<pre><code>List&lt;T&gt;  x = &amp;lt;\n</code></pre><a href="https://example.com">Docs</a>.'
    )
    path = write("Posts.xml", posts_xml((1, "What is <T> & &amp;?"), (1, 1, body)))
    assert qurious("read", "community_qa", path).lines == [
        {"answer": "Use a generic list & more List<T> x = &lt; Docs.", "question": "What is <T> & &amp;?"}
    ]


@pytest.mark.parametrize("chunk", [1, 4, 1000])
def test_references_to_control_characters_do_not_stop_a_dump(qurious, write, posts_xml, monkeypatch, chunk):
    monkeypatch.setattr("qurious.corpora.markup.CHUNK_BYTES", chunk)
    dump = posts_xml((1, TITLE), (1, 1, BODY)).replace("Air ", "Air&#x1B;&#xA;&#x0;")
    assert qurious("read", "community_qa", write("Posts.xml", dump)).lines == [PAIR]


def test_the_language_is_a_setting_and_terse_english_is_kept(qurious, write):
    english = [
        ("Python and MySQL", "cursor.execute(sql)"),
        ("Capital of Peru?", "Lima"),
        ("Reverse?", "xs[::-1]"),
    ]
    french = [("Quelle heure est-il ?", "Il est midi,\x85\x01 et nous allons manger.")]
    mixed = [("Pourquoi le ciel est-il bleu pendant la journée ?", BODY * 5)]
    path = write("a.jsonl", [{"question": q, "answer": a} for q, a in english + french + mixed])

    def kept(*flags):
        return [(row["question"], row["answer"]) for row in qurious("read", "community_qa", path, *flags).lines]

    assert kept() == english
    assert set(kept("--language", "fr")) & {*french, *mixed} == set(french)
    assert kept("--language", "any") == english + french + mixed
    assert "unknown language code" in qurious("read", "community_qa", path, "--language", "qq", fails=True).err


def test_a_folder_of_sites_archives_and_other_sources(write, tmp_path, posts_xml):
    write("test.stackexchange.com/Posts.xml", posts_xml((1, TITLE), (1, 1, BODY)))
    write("test.stackexchange.com/Users.xml", '<users><row Id="1" /></users>')
    write("stackoverflow.com-Votes.7z", "never opened")
    with py7zr.SevenZipFile(tmp_path / "stackoverflow.com-Posts.7z", "w") as archive:
        archive.writestr("<badges />", "Badges.xml")
        archive.writestr(posts_xml((1, TITLE), (1, 1, "It is not, at night.")), "Posts.xml")
    write("yahoo/test.csv", f'"2","{TITLE}","","{BODY}"\n"2","Why is grass green?","","It reflects green."\n')
    tally = Counter()
    examples = list(read("community_qa", tmp_path, tally=tally))
    assert [(example.source, example.record["answer"]) for example in examples] == [
        ("stackexchange", "It is not, at night."),
        ("stackexchange", BODY),
        ("yahoo", "It reflects green."),
    ]
    assert examples[0].split == examples[1].split
    assert (examples[2].split, tally) == ("test", {"duplicate": 1})


OTHER_SOURCES = {
    "L6.xml": f"<ystfeed><vespaadd><document><subject>{TITLE}</subject><content>Well?</content><bestanswer>"
    "Air &lt;br /&gt;&#xa;scatters blue light more than red.</bestanswer><nbestanswers><answer_item>Magic."
    "</answer_item></nbestanswers></document></vespaadd></ystfeed>",
    "nfL6.json": json.dumps([{"question": TITLE, "nbestanswers": ["Magic."], "answer": BODY, "id": "1"}]),
    "topics.csv": f'"2","{TITLE}","Well?","Air\\n<br />scatters blue light more than red."\n',
    "resaved.csv": f'"Yahoo topics";"";"";""\r\n\r\n2;{TITLE};Well?;{BODY}\r\n',
    "hub.jsonl": [{"topic": 1, "question_title": TITLE, "question_content": "Well?", "best_answer": BODY}],
    "zhidao.csv": f"title,question,reply,is_best\n{TITLE},Well?,Magic.,0\n{TITLE},,{BODY},1\n",
    "mine.csv": f"id,Question,Answer,votes\n1,{TITLE},{BODY},3\n",
}


@pytest.mark.parametrize("name", OTHER_SOURCES)
def test_other_sources_give_the_title_and_the_best_answer(qurious, write, name):
    assert qurious("read", "community_qa", write(name, OTHER_SOURCES[name])).lines == [PAIR]


BROKEN = {
    "cut.xml": ('<posts>\n<row Id="1" PostTypeId="1" />\n<row Id="2', "cut.xml:3: broken XML"),
    "score.xml": ('<posts>\n<row PostTypeId="2" Score="x" /></posts>', "score.xml:2: Id, ParentId and Score"),
    "parent.xml": (
        '<posts><row PostTypeId="2" Score="1" /></posts>',
        "parent.xml:1: the post has no 'ParentId'",
    ),
    "entity.xml": ('<!DOCTYPE posts [<!ENTITY a "aa">]><posts>&a;</posts>', "entity 'a' is refused"),
    "external.xml": (
        '<!DOCTYPE p [<!ENTITY a SYSTEM "cut.xml">]><ystfeed>&a;</ystfeed>',
        "entity 'a' is refused",
    ),
    "long.xml": ('<posts><row Body="' + "a" * 5_000_000, "long.xml:1: a post is over the limit"),
    "Users.xml": ("<users />", "neither a Stack Exchange Posts.xml nor"),
    "site.7z": ("7z", "site.7z: broken 7z archive"),
    "topics.csv": ('"1","Why?","","So."\n"2","How?"\n', "topics.csv:2: 2 cells, not 4"),
    "zhidao.csv": ("title,question,reply,is_best\na,b,c,maybe\n", "zhidao.csv:2: 'is_best' must be 0 or 1"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_source_gets_one_message_with_the_place(qurious, write, name):
    content, message = BROKEN[name]
    assert message in qurious("read", "community_qa", write(name, content), fails=True).err


def test_spilling_to_disk_changes_nothing(write, posts_xml, monkeypatch):
    answers = [(n % 500, 1, f"Answer {n % 1000} " * 20) for n in range(1500)]
    path = write("Posts.xml", posts_xml(*answers, *((n, f"Question {n}?") for n in range(500))))
    monkeypatch.setattr("qurious.corpora.scratch.CACHE_KILOBYTES", 1)
    assert [example.record for example in read("community_qa", path, language=None, tally=Counter())] == [
        {"answer": body.strip(), "question": f"Question {parent}?"} for parent, _, body in answers[:1000]
    ]


@pytest.mark.parametrize("site", ["apple.meta.stackexchange.com", "stackoverflow.com"])
def test_real_dumps_match_a_plain_reading_with_other_parsers(real_data, site):
    path = real_data / "stackexchange" / site / "Posts.xml"
    posts = [row.attrib for row in etree.parse(path).getroot()]
    titles = {post["Id"]: post["Title"] for post in posts if post["PostTypeId"] == "1"}
    expected = {
        ("".join(titles[post["ParentId"]].split()), "".join(LexborHTMLParser(post["Body"]).text().split()))
        for post in posts
        if post["PostTypeId"] == "2" and int(post["Score"]) > 0
    }
    records = [example.record for example in read("community_qa", path, language=None, tally=Counter())]
    found = {(record["question"].replace(" ", ""), record["answer"].replace(" ", "")) for record in records}
    assert found == {pair for pair in expected if pair[1]}


def test_real_english_sites_lose_almost_nothing(real_data):
    sites = [path for path in (real_data / "stackexchange").iterdir() if path.name.startswith(("beer", "stack"))]
    tally = Counter()
    kept = sum(1 for _ in read("community_qa", sites, tally=tally))
    assert kept > 2000
    assert tally["not in the chosen language"] < 0.005 * kept


def test_real_yahoo_samples(qurious, real_data):
    records = qurious("read", "community_qa", real_data / "formats" / "yahoo").lines
    assert len(records) == 122
    assert not any(mark in record["answer"] for record in records for mark in ("<br", "\\n", "\n", "&#"))
