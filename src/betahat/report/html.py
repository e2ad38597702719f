"""Blocks as HTML, for a notebook or as a page with no script and nothing to fetch. All text is escaped."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files

from betahat.core.wording import printable
from betahat.report.blocks import Bullets, Element, Gallery, Paragraph, Picture, Sections, Tabular

LONGEST_UNBROKEN, MOST_ROOMY_COLUMNS = 18, 9
PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
{title}<style>
{style}</style>
</head>
<body>
{body}<footer>Made with betahat. The methods are those of Hastie, Tibshirani and Friedman,
<i>The Elements of Statistical Learning</i>, second edition.</footer>
</body>
</html>
"""  # noqa: E501


class _Markup(str):
    """The only strings that are not escaped."""


def _tag(name: str, *children: str, css: str = "", **attributes: str) -> _Markup:
    """Control characters are spelt out too, since they could reorder or hide the text around them."""
    pairs = {"class": css, **attributes}.items()
    start = name + "".join(f' {key}="{escape(printable(value))}"' for key, value in pairs if value)
    inner = "".join(each if isinstance(each, _Markup) else escape(printable(each)) for each in children)
    return _Markup(f"<{start}/>" if name in ("br", "img") else f"<{start}>{inner}</{name}>\n")


def _table(block: Tabular) -> _Markup:
    def cell(row: int, column: int, text: str) -> _Markup:
        css = "words" * (column in block.words)
        if not row or not column:
            css += " long" * (len(text) > LONGEST_UNBROKEN)
            return _tag("th", text, css=css, scope="row" if row else "col")
        if block.shades is None:
            return _tag("td", text, css=css)
        return _tag(
            "td", text, style=f"background: rgba(86, 180, 233, {block.shades[row - 1, column - 1]:.2f})"
        )

    head, *body = (
        _tag(
            "tr", *(cell(place, *each) for each in enumerate(row)), css="marked" * (place - 1 in block.marked)
        )
        for place, row in enumerate(block.rows)
    )
    css = "wide" * (len(block.rows[0]) > MOST_ROOMY_COLUMNS)
    table = _tag(
        "div", _tag("table", _tag("thead", head), _tag("tbody", *body), css=css), css="scroll", tabindex="0"
    )
    return _tag("figure", table, _tag("figcaption", block.caption), css="table") if block.caption else table


def _figure(picture: Picture) -> _Markup:
    """As an image, nothing in the SVG can reach the page."""
    source = f"data:image/svg+xml;base64,{b64encode(picture.svg.encode()).decode()}"
    caption = _tag("figcaption", _tag("b", picture.title), picture.caption)
    return _tag("figure", caption, _tag("img", alt=f"Plot: {picture.title}", src=source))


def _drawn(blocks: Iterable[Element]) -> Iterable[_Markup]:
    for block in blocks:
        if isinstance(block, Bullets | Tabular) and block.title:
            yield _tag("h3", block.title)
        match block:
            case Paragraph(emphasis=emphasis):
                lines = [part for line in block.each_line for part in (_tag("br"), line)][1:]
                yield _tag("p", *([_tag("strong", *lines)] if emphasis == "strong" else lines), css=emphasis)
            case Bullets():
                yield _tag("ul", *(_tag("li", line) for line in block.lines))
            case Tabular():
                yield _table(block)
            case Gallery():
                yield _tag("div", *map(_figure, block.pictures), css=f"gallery of-{block.columns}")


def draw(blocks: Iterable[Element]) -> str:
    """For a notebook, which is told not to read dollar signs as mathematics."""
    return str(_tag("div", *_drawn(blocks), css="tex2jax_ignore mathjax_ignore"))


def _labelled(paragraph: str) -> _Markup:
    """Its label, if it has a short one, is in bold."""
    label, colon, rest = paragraph.partition(": ")
    return (
        _tag("p", _tag("b", label + colon), rest)
        if colon and len(label) < LONGEST_UNBROKEN
        else _tag("p", paragraph)
    )


def page(
    title: str, heading: str, verdict: Sequence[str], facts: Sequence[Sequence[str]], sections: Sections
) -> str:
    """`facts` are the headline figures: each a name, a value and a remark. Empty sections are left out."""
    ids = {name: f"section-{place}" for place, name in enumerate(filter(sections.get, sections), 1)}
    main = _tag(
        "main",
        _tag("section", _tag("h2", "Verdict"), *map(_labelled, verdict), css="verdict"),
        _tag("dl", *(_tag("div", *map(_tag, ("dt", "dd", "dd"), fact)) for fact in facts)),
        _tag("nav", *(_tag("a", name, href=f"#{ids[name]}") for name in ids)),
        *(_tag("section", _tag("h2", name), *_drawn(sections[name]), id=ids[name]) for name in ids),
    )
    header = _tag("header", _tag("h1", title), _tag("p", heading, css="aside"))
    style = files(__package__).joinpath("page.css").read_text("utf-8")
    return PAGE.format(title=_tag("title", title), style=style, body=header + main)
