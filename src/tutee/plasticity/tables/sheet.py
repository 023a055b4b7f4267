"""The cells of a table, with messages that name the column and the row of a bad one."""

import hashlib
import io
import json
import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from tutee._errors import InputError, brief, printable
from tutee._settings import Array, Indices

_MISSING = ("", "?", "-", "na", "n/a", "#n/a", "nan", "null", "<na>")
_LARGEST = 1e100
_HEADER_FIRST = "The first line must name the columns: remove any title or empty line above it."
_SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "bars", ",": "commas"}


@dataclass(frozen=True, eq=False)
class CsvFile:
    """A file as it was when it was read. Later edits do not reach a model that is in use."""

    name: str
    contents: bytes

    @classmethod
    def read(cls, path: Path) -> "CsvFile":
        try:
            return cls(printable(path.name), path.expanduser().read_bytes())
        except (OSError, ValueError, RuntimeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"Cannot read the table {printable(str(path))}: {cause}.") from None

    def __repr__(self) -> str:
        return f"CsvFile({self.name!r})"


@dataclass(frozen=True, eq=False)
class Sheet:
    """Named columns. The rows of a file are labelled as a spreadsheet numbers them."""

    name: str
    cells: pd.DataFrame
    decimal: str = "."

    @classmethod
    def of_file(cls, file: CsvFile, separator: str, decimal: str) -> "Sheet":
        """Read every cell as text, so that nothing is guessed."""
        if b"\0" in file.contents:  # at which pandas would cut a cell short
            raise _not_text(file)
        try:
            cells = pd.read_csv(
                io.BytesIO(file.contents),
                sep=separator,
                header=None,
                dtype=object,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                encoding="utf-8-sig",
            )
        except UnicodeDecodeError:
            raise _not_text(file) from None
        except pd.errors.EmptyDataError:
            raise InputError(f"{file.name} begins with nothing. {_HEADER_FIRST}") from None
        except pd.errors.ParserError as error:
            cause = str(error).rpartition("error: ")[2].strip()
            advice = _other_separator(file, separator) or (
                f"Every row needs one cell for each column. {_HEADER_FIRST}"
            )
            raise InputError(f"{file.name} is not one table: {cause}. {advice}") from None
        if cells.shape[1] == 1 and (advice := _other_separator(file, separator)):
            raise InputError(f"{file.name} was read as a single column. {advice}")
        cells.index += 1
        filled = cells.fillna("").to_numpy() != ""
        cells = cells.loc[filled.any(axis=1), filled.any(axis=0)]
        if cells.empty:
            raise InputError(f"{file.name} is empty.")
        names = [name.strip() for name in cells.iloc[0]]
        if "" in names:
            raise InputError(
                f"Column {cells.columns[names.index('')] + 1} of {file.name} has no name. "
                f"{_HEADER_FIRST} If the column only numbers the rows, remove it."
            )
        return cls(file.name, cells.iloc[1:].set_axis(names, axis=1), decimal)

    @classmethod
    def of_frame(cls, frame: pd.DataFrame) -> "Sheet":
        return cls("the table", frame.set_axis(list(map(str, frame.columns)), axis=1))

    def __post_init__(self) -> None:
        if len(twice := self.cells.columns[self.cells.columns.duplicated()]):
            raise InputError(
                f"{self.name} has two columns called {brief(twice[0])}. Give each its own name, "
                "in the first line."
            )
        if self.cells.empty:
            raise InputError(f"There are no rows of data in {self.name}.")

    @cached_property
    def digest(self) -> str:
        """It changes with any name or cell."""
        rows = pd.util.hash_pandas_object(self.cells, index=False).to_numpy()
        return hashlib.sha256(repr(list(self.cells)).encode() + rows.tobytes()).hexdigest()

    def place(self, column: str, position: int) -> str:
        """Name a cell."""
        row = printable(str(self.cells.index[position]))
        return f'In {self.name}, row {row} of the column "{printable(column)}"'

    def numbers(self, column: str, remedy: str) -> Array:
        """Return a column of finite numbers. `remedy` says what to do if it holds text."""
        values = self._as_numbers(column)
        if (bad := ~(abs(values) < _LARGEST)).any():
            self._require_values(column)
            position = int(bad.argmax())
            cell = str(self.cells[column].iloc[position])
            if self.decimal == "." and re.fullmatch(r"[-+]?\d+,\d+", cell):
                remedy = 'For a decimal comma, set decimal = ",". Remove one between thousands.'
            raise InputError(
                f"{self.place(column, position)} has {brief(cell)}, which is not a usable number. "
                f"{remedy}"
            )
        return values

    def classes(self, column: str) -> tuple[list[str], Indices]:
        """Return the classes in sorted order, and each row's place among them."""
        words, values = self._require_values(column), self._as_numbers(column)
        if np.isfinite(values).all():
            if (bad := values != np.rint(values)).any():
                raise InputError(
                    f"{self.place(column, int(bad.argmax()))} has {values[bad][0]:g}, but classes "
                    'are whole numbers or words. For a measurement, use loss = "square".'
                )
            numbers, codes = np.unique(values, return_inverse=True)
            return [f"{number:z.0f}" for number in numbers], codes
        codes, names = pd.factorize(words, sort=True)
        spellings: dict[str, str] = {}
        for code, name in enumerate(names):
            plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".,;")
            if (other := spellings.setdefault(plain, name)) != name:
                raise InputError(
                    f"{self.place(column, int((codes == code).argmax()))} has the class "
                    f"{brief(name)}, and another row has {brief(other)}. Spell them alike, or "
                    "make them differ by more than capitals, spaces and a full stop."
                )
        return list(names), codes

    def _as_numbers(self, column: str) -> Array:
        """Return NaN wherever a cell is no number."""
        cells = self.cells[column]
        if cells.dtype.kind in "biuf":
            return cells.to_numpy(float, na_value=np.nan)
        text = cells.astype(str)
        if self.decimal != ".":  # a point is then a mistake, or separates thousands
            text = text.str.translate(str.maketrans({".": "?", self.decimal: "."}))
        return np.fromiter(map(_number, text.to_numpy(object)), float, len(text))

    def _require_values(self, column: str) -> pd.Series:
        """Return a column as text, or refuse it if a value is missing."""
        cells = self.cells[column]
        words = cells.astype(str).str.strip()
        if (missing := (cells.isna() | words.str.casefold().isin(_MISSING)).to_numpy()).any():
            raise InputError(
                f"{self.place(column, int(missing.argmax()))} has a missing value. "
                "Fill it in, or remove the row."
            )
        return words


def _number(text: str) -> float:
    try:
        return float(text) if "_" not in str(text) else np.nan
    except ValueError:
        return np.nan


def _not_text(file: CsvFile) -> InputError:
    return InputError(f'{file.name} is not UTF-8 text. Save it in the format "CSV UTF-8".')


def _other_separator(file: CsvFile, separator: str) -> str:
    """Return advice if the first line has another separator in place of the expected one."""
    header = file.contents.splitlines()[0].decode(errors="replace")
    for other, name in _SEPARATORS.items():
        if other in header and separator not in header:
            return (
                f"Its columns seem to be separated by {name}: set separator = {json.dumps(other)}."
            )
    return ""
