"""What the commands leave behind: the result, the figure, the report and the printed summary."""

import io
import json
import warnings
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import matplotlib.style
import rich.table
from matplotlib.figure import Figure
from rich import box

from tutee._console import Console
from tutee._errors import printable
from tutee.experiments import store, summaries
from tutee.experiments.families import Table
from tutee.plots import sweeps
from tutee.plots.report import Report
from tutee.plots.style import add_title, save
from tutee.published.catalogue import published

_MOST_PRINTED, _MOST_REPORTED = 12, 1000  # warnings


def deliver(folder: Path, result: store.Result, *, pdf: bool) -> None:
    """Store a new result, before anything else can fail, and present it."""
    pdf = pdf or (folder / store.PDF).exists()
    try:
        if name := result.attrs.get("published"):
            claims = [claim._asdict() for claim in published(name).judge(result.groups)]
            result = replace(result, attrs=result.attrs | {"claims": json.dumps(claims)})
    finally:
        path = store.write(folder, result)
    present(folder, result, pdf=pdf, written=(path,))


def present(
    folder: Path, result: store.Result, *, pdf: bool, written: tuple[Path, ...] = ()
) -> None:
    """Print the summary, draw the figure and write the report."""
    ours = store.identity(folder)
    claims = json.loads(result.attrs.get("claims", "[]"))
    tables, notes = [] if claims else summaries.tables(result), summaries.warnings(result)
    console = Console()
    if not console.is_terminal:
        console.width = 200  # a file has no edge at which to fold a table
    _print(console, result, claims, tables, notes)

    files = _images(result, pdf=pdf or (folder / store.PDF).exists())
    files[store.REPORT] = _report(result, files[store.PNG], claims, tables, notes).encode()
    for name, contents in files.items():
        if store.identity(folder) != ours:
            console.print("Another run has since stored its result here, and will draw that.")
            break
        with store.replacing(folder / name) as scratch:
            scratch.write_bytes(contents)
        written += (folder / name,)
    paths = printable(", ".join(map(str, written)))
    console.print(f"Seed {result.attrs['seed']}. Wrote {paths}", soft_wrap=True)


def _images(result: store.Result, *, pdf: bool) -> dict[str, bytes]:
    """Return the figure's files by name, drawn alike whatever the user's matplotlibrc says."""
    images = {}
    with matplotlib.style.context("default"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the report has the title
        figure = _draw(result)
        for name in (store.PNG, store.PDF) if pdf else (store.PNG,):
            save(figure, stream := io.BytesIO(), name.rpartition(".")[2])
            images[name] = stream.getvalue()
    return images


def _draw(result: store.Result) -> Figure:
    if "sweep" in result.groups:
        figure = sweeps.figure(result.groups.get("outcome"), summaries.answers(result))
    elif name := result.attrs.get("published"):
        figure = published(name).draw(result.groups)
    else:
        plots = import_module(f"tutee.plots.{result.attrs['family']}")
        others = dict(result.groups)
        figure = plots.figure(others.pop("theory", None), others.pop("simulation", None), **others)
    add_title(figure, result.attrs["title"])
    return figure


def _first(notes: list[str], count: int, where: str) -> list[str]:
    more = len(notes) - count
    return notes[:count] + [f"{more} more are in {where}."] * (more > 0)


def _print(
    console: Console, result: store.Result, claims: Any, tables: list[Table], notes: list[str]
) -> None:
    def say(text: str, style: str = "") -> None:
        console.print(text, style=style, soft_wrap=True)

    if title := result.attrs["title"]:
        say(title, "bold")
    if headline := summaries.headline(result):
        say(f"{headline}\n", "bold")
    for claim in claims:
        say(f"Claim: {claim['statement']}\nMeasured: {claim['measured']}")
        say(f"Verdict: {claim['verdict']}\n", "bold")
    for table in tables:
        grid = rich.table.Table(box=box.SIMPLE_HEAD, pad_edge=False)
        for heading in table.header:
            grid.add_column(heading, justify="right", overflow="fold")
        for row in table.rows:
            grid.add_row(*row)
        say(table.title)
        console.print(grid)
    for note in _first(notes, _MOST_PRINTED, "report.html"):
        say(note, "yellow")
    if tally := summaries.tally(result):
        say(tally, "bold")


def _report(
    result: store.Result, png: bytes, claims: Any, tables: list[Table], notes: list[str]
) -> str:
    attrs = result.attrs
    report = Report(attrs["title"] or f"A {attrs['family']} experiment")
    if tally := summaries.tally(result):
        report.paragraph(tally)
    if headline := summaries.headline(result):
        report.lead(headline)
    report.image(png)
    if notes:
        report.heading("Warnings")
        report.warnings(_first(notes, _MOST_REPORTED, "result.nc"))
    if claims:
        report.heading("Claims")
        report.table(("Claim", "Measured", "Verdict"), (tuple(c.values()) for c in claims))
    if tables:
        report.heading("Summary")
    for table in tables:
        report.paragraph(table.title)
        report.table(table.header, table.rows)
    report.heading("Settings")
    records = (group.attrs.get("provenance") for group in result.groups.values())
    report.code(
        attrs["experiment"] or json.dumps(json.loads(next(filter(None, records))), indent=1)
    )
    if command := attrs.get("command"):
        report.heading("To repeat it")
        if "published" not in attrs:
            report.paragraph("Save the settings under the name in this command, and run it.")
        report.code(command)
    report.paragraph(f"Made by tutee {attrs['tutee_version']} with the seed {attrs['seed']}.")
    return report.html()
