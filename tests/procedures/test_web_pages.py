from email.message import EmailMessage
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepsmith.errors import InputError
from stepsmith.procedures import read_document

WIKI = """<!DOCTYPE html><html><head><title>Lab</title><style>p {color: red}</style></head><body>
<div id="breadcrumb-section"><ol><li><a href="index.html">Lab</a></li></ol></div>
<h1>TC-7: Fill</h1>
<div class="toc-macro"><ul><li><a href="#a">Steps</a></li></ul></div>
<p><strong>Preconditions:</strong> The tank is empty</p>
<div class="table-wrap"><table><tbody>
<tr><th><p>#</p></th><th><p>Action</p></th><th><p>Expected result</p></th></tr>
<tr><td>1</td><td><p>Type <code>go &lt;n&gt;</code></p></td>
<td rowspan="2">10<sup>2</sup> l</td></tr>
<tr><td>2</td><td>Wait <s>4</s>5&nbsp;s</td></tr>
<tr style="display: none"><td>3</td><td>Press stop</td><td></td></tr>
</tbody></table></div>
<div id="footer"><p>Check out our other pages</p></div><script>alert(1)</script></body></html>"""


def archived(page):
    mail = EmailMessage()
    mail["Subject"] = "Exported"
    mail.set_content(page, subtype="html", cte="quoted-printable")
    return mail.as_bytes()


@pytest.mark.parametrize(
    ("name", "save"), [("a.html", str.encode), ("a.xls", str.encode), ("a.doc", archived)]
)
def test_a_wiki_page(brief, name, save):
    Path(name).write_bytes(save(WIKI))
    document = read_document(name)
    assert brief(document) == ["TC-7|Fill: 1 Type `go <n>`; 2 Wait 5 s -> 10^2 l"]
    (case,) = document.procedures
    assert case.preconditions == ("The tank is empty",)
    assert [text.text for text in case.unread] == ["3 Press stop"]


def test_lists_without_closing_tags(read, brief):
    page = """<h2><span class="key">TC-1</span>Fill</h2><ol start=3><li><p>Open<ul><li>fully</ul>
    <li>Run<pre>fill --to 5</pre></ol><b>Expected results</b><ul><li>Full</ul>
    <div><span>TC-2: Drain</span></div><h4>Steps</h4><p>1. Pull the plug<br>2. Wait"""
    document = read(page, "a.htm")
    assert brief(document) == [
        "TC-1|Fill: 3 Open\n- fully; 4 Run\nfill --to 5",
        "TC-2|Drain: 1 Pull the plug; 2 Wait",
    ]
    assert document.procedures[0].expected == ("Full",)


def test_a_table_of_cases_with_lists_in_its_cells(read, brief):
    page = """<table><tr><th>ID<th>Title<th>Steps<th>Expected<tr><td>T-1<td>Fill
    <td><ol><li>Open<li>Close</ol><td><ol><li>Runs<li>Stops</ol></table>"""
    assert brief(read(page, "a.html")) == ["T-1|Fill: 1 Open -> Runs; 2 Close -> Stops"]


def test_a_declared_encoding_is_used():
    Path("a.html").write_text('<meta charset="windows-1251"><ol><li>Открыть', encoding="cp1251")
    assert read_document("a.html").procedures[0].steps[0].action == "Открыть"


TAGS = "p div ol ul li table tr td th h1 h3 b s pre dl dt dd span caption nav".split()


@given(
    st.lists(st.sampled_from([*map("<{}>".format, TAGS), *map("</{}>".format, TAGS), *"@" * 20]))
)
def test_no_text_of_a_page_vanishes(parts):
    words = [f"W{n}x" for n, part in enumerate(parts) if part == "@"]
    body = "".join(f" W{n}x " if part == "@" else part for n, part in enumerate(parts))
    Path("a.html").write_text(f"<h2>TC-1: Fill</h2><ol><li>Open</li></ol>{body}")
    kept = str(read_document("a.html").to_json())
    assert [word for word in words if word not in kept] == []


def test_endless_nesting_is_refused_or_read():
    Path("a.html").write_text("<div>" * 5000 + "<ol><li>Open")
    with pytest.raises(InputError, match=r"nesting|no steps"):
        read_document("a.html")
