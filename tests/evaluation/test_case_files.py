import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from router_service.errors import SetupError
from router_service.evaluation.files import read_cards, read_cases

EXPECTED = [("Refund it, 请", ("billing",)), ("both", ("billing", "writer")), ("sing", ())]


def read(tmp_path, name, content):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_cases(path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'text,experts\n"Refund it, 请",billing\nboth,billing;writer\nsing,\n'),
        ("a.csv", '\ufeffText;Experts\r\nRefund it, 请;billing\r\n;\r\nboth;"billing, writer"\r\nsing;'),
        (
            "a.csv",
            'My cases\n\nid, expert, request,\n1, billing, "Refund it, 请",\n2, billing|writer, both,\n3, , sing,',
        ),
        ("a.tsv", 'text\texperts\rRefund it, 请\tbilling\rboth\t["billing", "writer"]\rsing\t[]\r'),
        (
            "a.jsonl",
            '\ufeff{"text": "Refund it, 请", "experts": "billing"}\r\n\r\n'
            '{"text": "both", "experts": ["billing", "writer"]}\r\n{"text": "sing", "experts": []}',
        ),
    ],
)
def test_files_as_people_save_them_read_alike(tmp_path, name, content):
    assert [(case.text, case.experts) for case in read(tmp_path, name, content)] == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.csv",
            'text,experts\n"two\nlines",a\nRefund it, please,billing\n',
            "line 4: more cells than headings",
        ),
        ("a.csv", 'text,experts\nfine,a\n"never closed,a\nnext,b\n', "line 3: experts is missing"),
        ("a.csv", "text,experts\n,billing\n", "line 2: text is missing"),
        ("a.csv", "question,answer\nhi,there\n", "needs a header row"),
        ("a.csv", "text,query,experts\na,b,c\n", "line 1: two columns could be text"),
        ("a.csv", "text,experts\n", "has no cases"),
        ("a.csv", "text,experts\n退款,billing\n".encode("gbk"), "not UTF-8"),
        ("a.csv", "text,experts\nhi,billing\n".encode("utf-16"), "not UTF-8"),
        ("a.jsonl", '{"text": "a", "experts": []}\n{"text": \n', "line 2: not JSON"),
        ("a.jsonl", '{"text": "a"}', "line 1: experts is missing"),
        ("a.jsonl", '{"text": "a", "experts": [1]}', "line 1: experts must be a list of names"),
        ("a.jsonl", '{"text": "a", "experts": [], "history": ["hi"]}', "line 1: history must be"),
    ],
)
def test_a_bad_file_is_named_with_its_line_and_cause(tmp_path, name, content, message):
    with pytest.raises(SetupError, match=message):
        read(tmp_path, name, content)


@settings(derandomize=True, deadline=None)
@given(st.text('ab ,;"\n请', min_size=1).map(str.strip).filter(bool), st.sampled_from(",;\t"))
def test_any_text_survives_a_csv_writer(tmp_path_factory, text, delimiter):
    content = io.StringIO()
    csv.writer(content, delimiter=delimiter).writerows([["text", "experts"], [text, "billing"]])
    assert [case.text for case in read(tmp_path_factory.getbasetemp(), "any.csv", content.getvalue())] == [
        text
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[\n{", "line 2: not JSON"),
        ("{}", "a list of one or more cards"),
        ('[{"name": "a", "description": "b"}, {"name": "c"}]', "card 2: description is empty"),
        ('[{"name": "a", "description": "b", "example": []}]', "card 1: a card has no field 'example'"),
    ],
)
def test_a_bad_cards_file_names_the_card(tmp_path, content, message):
    (tmp_path / "cards.json").write_text(content)
    with pytest.raises(SetupError, match=message):
        read_cards(tmp_path / "cards.json")
