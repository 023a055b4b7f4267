"""``report.html``: one page that needs no other file, no network and no script."""

import base64
from collections.abc import Iterable, Sequence
from html import escape

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: white;
       max-width: 68rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem } h2 { font-size: 1.2rem; margin-top: 2rem }
figure { margin: 1rem 0 }
img { display: block; max-width: 100%; max-height: max(85vh, 30rem) }
figcaption { font-size: 0.9rem; color: #444 } figcaption p { margin: 0.3rem 0 }
.wide { overflow-x: auto }
table { border-collapse: collapse; margin: 0.5rem 0 1rem; overflow-wrap: normal;
        width: max-content; max-width: max(100%, 44rem); font-variant-numeric: tabular-nums }
th, td { padding: 0.3rem 0.8rem; text-align: left; vertical-align: top;
         border-bottom: 1px solid #ddd }
pre { background: #f4f4f4; padding: 0.8rem; overflow-x: auto; font-size: 0.85rem }
blockquote { font-size: 1.15rem; margin: 1rem 0; padding: 0.6rem 1rem; background: #e8f2f8;
             border-left: 4px solid #0072b2 }
ul { background: #fdf3dc; border-left: 4px solid #e69f00; padding: 0.6rem 1rem 0.6rem 2rem }
@media (max-width: 44rem) {
  .prose table, .prose tr, .prose td { display: block; width: auto; border: 0; padding: 0.2rem 0 }
  .prose tr { border-bottom: 1px solid #ddd } .prose tr:first-child { display: none }
  .prose td:first-child { font-weight: bold }
}
"""


class Report:
    """A page built from top to bottom. Every string given to it is shown as text."""

    def __init__(self, title: str) -> None:
        self._title, self._parts = escape(title), list[str]()

    def _add(self, tag: str, text: str) -> None:
        self._parts.append(f"<{tag}>{escape(text)}</{tag}>")

    def heading(self, text: str) -> None:
        self._add("h2", text)

    def paragraph(self, text: str) -> None:
        """Add a paragraph for each line of the text."""
        self._parts.append(_paragraphs(text))

    def lead(self, text: str) -> None:
        self._add("blockquote", text)

    def code(self, text: str) -> None:
        self._add("pre", text)

    def warnings(self, lines: Iterable[str]) -> None:
        self._parts.append(f"<ul>{_cells('li', lines)}</ul>")

    def image(self, png: bytes, caption: str = "") -> None:
        data = base64.b64encode(png).decode()
        image = f'<img alt="Figure" src="data:image/png;base64,{data}">'
        below = f"<figcaption>{_paragraphs(caption)}</figcaption>"
        self._parts.append(f"<figure>{image}\n{below}</figure>")

    def table(self, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        """Add a table of numbers, which a narrow window scrolls sideways."""
        self._parts.append(f'<div class="wide">{_table(header, rows)}</div>')

    def prose_table(self, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        """Add a table of sentences, whose cells a narrow window puts below each other."""
        self._parts.append(f'<div class="wide prose">{_table(header, rows)}</div>')

    def html(self) -> str:
        """Return the whole page."""
        head = (
            '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f"<title>{self._title}</title>\n<style>{_STYLE}</style>\n<h1>{self._title}</h1>"
        )
        return "\n".join([head, *self._parts, "</html>\n"])


def _paragraphs(text: str) -> str:
    return "\n".join(f"<p>{escape(line)}</p>" for line in text.splitlines() if line)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    body = "".join(f"<tr>{_cells('td', row)}</tr>\n" for row in rows)
    return f"<table><tr>{_cells('th', header)}</tr>\n{body}</table>"


def _cells(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)
