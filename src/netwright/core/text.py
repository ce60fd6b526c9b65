"""The wording that messages about tables share.

A message names an option as `name=` or `name=value`, in backticks; the command line shows that as
--name. The user's own text goes through `quoted`, which makes control characters visible.
"""

from collections.abc import Callable, Container, Sequence

from netwright.core.errors import DataError


class CellError(DataError):
    """An error in one cell. Code that knows the file can use `at` to give the file's row number."""

    def __init__(self, column: str, position: int, problem: str) -> None:
        super().__init__(column, position, problem)
        self.column, self.position, self.problem = column, position, problem

    @classmethod
    def infinite(cls, column: str, position: int) -> "CellError":
        return cls(column, position, "infinity is not a usable number. Correct or empty the cell.")

    def __str__(self) -> str:
        return self.at(f"row {self.position} (counting from 0)")

    def at(self, place: str) -> str:
        return f"{place}, column {quoted(self.column)}: {self.problem}"


class RowError(DataError):
    """An error in a whole row of a file. Rows are counted from 1."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row, self.problem = row, problem

    def __str__(self) -> str:
        return f"row {self.row}: {self.problem}"


def placed(error: DataError, source: str) -> DataError:
    """Prefix the error with the file's name, unless it already starts with it."""
    if str(error).startswith((f"{source}:", f"{source},")):
        return error
    return DataError(f"{source}{',' if isinstance(error, RowError) else ':'} {error}")


def quoted(text: object) -> str:
    shown = str(text)
    return repr(shown if len(shown) <= 60 else shown[:57] + "...")


def listed(texts: Sequence[object], most: int = 6, show: Callable[[object], str] = quoted) -> str:
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(show, texts[:most])) + rest


def unused_name(name: str, taken: Container[str], ending: str = "_") -> str:
    """Append `ending` to the name as often as it takes to differ from all that are taken."""
    while name in taken:
        name += ending
    return name


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
