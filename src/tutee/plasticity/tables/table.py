"""`Table`: a CSV file or a DataFrame as a model's task."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
import pandas as pd
from pydantic import (
    BeforeValidator,
    Field,
    PlainValidator,
    StrictBool,
    field_serializer,
    model_validator,
)

from tutee._errors import InputError, brief, printable, suggest
from tutee._settings import Array, Indices, NonNegative, Settings, constructor
from tutee.plasticity.networks.classes import one_hot, probabilities
from tutee.plasticity.networks.examples import Examples
from tutee.plasticity.tables.sheet import CsvFile, Sheet
from tutee.plasticity.tables.split import Split, shares


def _source(value: object) -> CsvFile | pd.DataFrame:
    if isinstance(value, str | os.PathLike):
        return CsvFile.read(Path(value))
    if isinstance(value, CsvFile):
        return value
    if isinstance(value, pd.DataFrame):
        return value.copy()
    raise ValueError(f"must be a DataFrame or the path of a CSV file, not {brief(value)}.")


def _names(value: object) -> tuple[str, ...]:
    names = list(value) if isinstance(value, list | tuple | pd.Index) else [value]
    if not names or not all(isinstance(name, str | int) for name in names):
        raise ValueError(f"must be the name of a column, or a list of names, not {brief(value)}.")
    if len(set(names)) < len(names):
        raise ValueError("names a column twice. Remove one.")
    return tuple(map(str, names))


class Table(Settings):
    """A task from a table with one example in each row. All columns but the target are inputs.

    A file is read once, when the `Table` is made. Its first line names the columns.

    Args:
        source: a pandas DataFrame, or the path of a CSV file in UTF-8.
        target: the name of the column to predict, or a list of names. Under cross-entropy one
            column holds classes, as numbers or words; the outputs follow their sorted order.
        test_fraction: the share of the rows, and of each class, that is held out as a test set.
            The seed of a simulation chooses them, for all its replicas.
        standardise: whether each input is shifted and scaled to the mean 0 and the variance 1 over
            the training rows. Targets stay as they are.
        separator: what stands between the cells of a file.
        decimal: the decimal mark in a file.

    Examples:
        >>> cells = pd.DataFrame({"width": [0.2, 0.9], "rate": [40, 5], "type": ["fast", "slow"]})
        >>> Table(cells, "type").input_columns
        ('width', 'rate')
    """

    source: Annotated[CsvFile | pd.DataFrame, PlainValidator(_source)]
    target: Annotated[tuple[str, ...], BeforeValidator(_names)]
    test_fraction: Annotated[NonNegative, Field(lt=1)] = 0.0
    standardise: StrictBool = True
    separator: Literal[",", ";", "\t", "|"] = ","
    decimal: Literal[".", ","] = "."

    @constructor
    def __init__(
        self,
        source: pd.DataFrame | str | os.PathLike[str],
        target: str | Sequence[str],
        test_fraction: float = 0.0,
        standardise: bool = True,
        *,
        separator: Literal[",", ";", "\t", "|"] = ",",
        decimal: Literal[".", ","] = ".",
    ) -> None: ...

    @property
    def input_columns(self) -> tuple[str, ...]:
        """The names of the inputs, in the order in which a network receives them."""
        return tuple(name for name in self._sheet.cells if name not in self.target)

    @field_serializer("source", when_used="json")
    def _describe(self, source: object) -> dict[str, object]:
        return {"shape": self._sheet.cells.shape, "sha256": self._sheet.digest}

    @model_validator(mode="after")
    def _check(self) -> Self:
        sheet = self._sheet
        for name in self.target:
            if name not in sheet.cells:
                raise InputError(
                    f'The target "{printable(name)}" is not a column of {sheet.name}, whose first '
                    f"line must name them. {printable(suggest(name, sheet.cells.columns))[:500]}"
                )
        if not self.input_columns:
            raise InputError(f"{sheet.name} has no column besides the target. Add the inputs.")
        self._inputs  # noqa: B018  # reading them checks them
        return self

    @cached_property
    def _sheet(self) -> Sheet:
        if isinstance(self.source, CsvFile):
            return Sheet.of_file(self.source, self.separator, self.decimal)
        if (self.separator, self.decimal) != (",", "."):
            raise InputError("separator and decimal are for files, not DataFrames. Remove them.")
        return Sheet.of_frame(self.source)

    @cached_property
    def _inputs(self) -> Array:
        remedy = "Every column but the target is an input: mend the cell, or remove the column."
        return np.column_stack([self._sheet.numbers(name, remedy) for name in self.input_columns])

    @property
    def _names_of_inputs(self) -> str:
        names = _listed([brief(name) for name in self.input_columns])
        return f"Every column of {self._sheet.name} but the target is an input: {names}"

    def _split(self, *, classify: bool) -> Split:
        """Return the examples, for a loss that takes the target as classes or as amounts."""
        sheet, rows = self._sheet, len(self._inputs)
        if not 0 < (tested := round(self.test_fraction * rows)) < rows and self.test_fraction:
            raise InputError(
                f"test_fraction = {self.test_fraction:g} of {rows} rows leaves no row for "
                f"{'training' if tested else 'testing'}. Change it."
            )
        if classify and len(self.target) == 1:
            return self._split_by_class(*self.target)
        remedy = 'Mend the cell; or if these are classes, set loss = "cross_entropy".'
        targets = np.column_stack([sheet.numbers(name, remedy) for name in self.target])
        if classify:
            targets = probabilities(targets, None, f"the targets in {sheet.name}, counted from 0,")
        return Split(
            examples=Examples(self._inputs, targets),
            groups=np.zeros(rows, np.int64),
            held_out=np.array([tested]),
            standardise=self.standardise,
            contents=f"{self._names_of_inputs}.",
            classes=list(self.target) if classify else [],
        )

    def _split_by_class(self, column: str) -> Split:
        names, codes = self._sheet.classes(column)
        counts: Indices = np.bincount(codes)
        held_out = shares(counts, self.test_fraction)

        def first_of(code: int) -> str:
            place = self._sheet.place(column, int((codes == code).argmax()))
            return f"{place} has the class {brief(names[code])}"

        if len(names) < 2:
            raise InputError(f"{first_of(0)}, and so has every other row. Give at least two.")
        if (absent := held_out == counts).any():
            raise InputError(
                f"{first_of(int(absent.argmax()))}, which would be absent from the training rows. "
                "Add rows of it, remove it, or lower test_fraction."
            )
        counted = [f"{brief(names[code])} {counts[code]}" for code in counts.argsort(kind="stable")]
        lone = np.flatnonzero(counts == 1)[:1]
        return Split(
            examples=Examples(self._inputs, one_hot(codes, len(names))),
            groups=codes,
            held_out=held_out,
            standardise=self.standardise,
            contents=f"{self._names_of_inputs}. Its rows in each class: {_listed(counted)}.",
            classes=names,
            doubts=[
                f"{first_of(int(code))}, which no other row has. Is it meant?" for code in lone
            ],
        )


def _listed(items: list[str]) -> str:
    """Join the first few items and the last."""
    return ", ".join(items if len(items) <= 6 else [*items[:4], "…", items[-1]])
