"""What the commands leave behind: the stored result, the figure, and the printed summary."""

import json
from dataclasses import replace
from pathlib import Path

import rich.table
from rich import box
from rich.console import Console

from tutee._errors import printable
from tutee._results import warnings_of
from tutee.experiments import store
from tutee.experiments.families import Table, family
from tutee.plots.style import add_title
from tutee.published.catalogue import published


def deliver(folder: Path, result: store.Result, *, pdf: bool) -> None:
    """Store a new result, before anything else can fail, and present it."""
    if name := result.attrs.get("published"):
        claims = [claim._asdict() for claim in published(name).judge(result.groups)]
        result = replace(result, attrs=result.attrs | {"claims": json.dumps(claims)})
    present(folder, result, pdf=pdf, written=(store.write(folder, result),))


def present(
    folder: Path, result: store.Result, *, pdf: bool, written: tuple[Path, ...] = ()
) -> None:
    """Print the summary and draw the figure."""
    console = Console(markup=False, highlight=False, emoji=False)
    name, kind = result.attrs.get("published"), family(result.attrs["family"])
    if title := result.attrs["title"]:
        console.print(title, style="bold", soft_wrap=True)
    if name:
        for claim in json.loads(result.attrs["claims"]):
            for label, key in (("\nClaim", "statement"), ("Measured", "measured")):
                console.print(f"{label}: {claim[key]}", soft_wrap=True)
            console.print(f"Verdict: {claim['verdict']}", style="bold")
        console.print()
    else:
        for table in kind.summarise(result.groups):
            _print_table(console, table)
    for group, dataset in result.groups.items():
        for message in warnings_of(dataset):
            console.print(f"Warning ({group}): {message}", style="yellow", soft_wrap=True)

    figure = (published(name) if name else kind).draw(result.groups)
    add_title(figure, title)
    # A PDF left by an earlier run is redrawn, so that it never shows another result.
    for suffix in ("png", "pdf")[: 1 + (pdf or (folder / "figure.pdf").exists())]:
        with store.replacing(path := folder / f"figure.{suffix}") as scratch:
            figure.savefig(scratch, format=suffix, dpi=170)
        written += (path,)
    paths = printable(", ".join(map(str, written)))
    console.print(f"Seed {result.attrs['seed']}. Wrote {paths}", soft_wrap=True)


def _print_table(console: Console, table: Table) -> None:
    grid = rich.table.Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in table.header:
        grid.add_column(heading, justify="right", overflow="fold")
    for row in table.rows:
        grid.add_row(*row)
    console.print(table.title, soft_wrap=True)
    console.print(grid)
