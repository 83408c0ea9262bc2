"""The base classes of hostwave.v1."""

from __future__ import annotations

import dataclasses
import enum
import typing
from typing import TYPE_CHECKING, Any, TypeVar

from hostwave import _core

if TYPE_CHECKING:
    import pandas

_Self = TypeVar("_Self", bound="Message")
_MAX_SHOWN_ITEMS = 6


class Enum(enum.StrEnum):
    """An enum whose members equal their names, as JSON spells them."""

    def __repr__(self) -> str:
        return f"{type(self).__qualname__}.{self.name}"


@dataclasses.dataclass(slots=True, repr=False)
class Message:
    """A plain dataclass that represents a proto message. A field that is unset is None."""

    def to_json(self) -> str:
        """The same bytes as the command's `-o json`."""
        return _core.to_json(self)

    @classmethod
    def from_json(cls: type[_Self], text: str | bytes) -> _Self:
        """Reads what `to_json` wrote, or the same as YAML."""
        return typing.cast(_Self, _core.from_json(cls, text))

    def to_html(self) -> str:
        """The same page as the command's `-o html`."""
        html = self._repr_html_()
        if html is None:
            raise TypeError(f"a {type(self).__name__} has no report")
        return _core.to_page(html)

    def to_pandas(self, table: str | None = None) -> pandas.DataFrame:
        """One of its lists of messages, such as a plan's "budgets", a row each.

        The default is a plan's waves, and otherwise the first such list.
        """
        import pandas

        tables = {
            name: row
            for name, hint in typing.get_type_hints(type(self)).items()
            if typing.get_origin(hint) is list and issubclass(row := hint.__args__[0], Message)
        }
        table = table or ("waves" if "waves" in tables else next(iter(tables), ""))
        if table not in tables:
            raise ValueError(f"{type(self).__name__} has no table {table!r}, only {list(tables)}")
        rows = getattr(self, table)
        columns = [field.name for field in dataclasses.fields(tables[table])]
        return pandas.DataFrame({name: [getattr(row, name) for row in rows] for name in columns})

    def __bool__(self) -> bool:
        """False for a negative result, so that `if ledger.try_admit(node):` tests admission."""
        return bool(getattr(self, "ok", getattr(self, "admitted", True)))

    def __str__(self) -> str:
        """The command's table, where there is one."""
        table = _core.to_table(self)
        return repr(self) if table is None else table.rstrip("\n")

    def __repr__(self) -> str:
        """Leaves out empty fields, and the ends of long lists."""
        values = ((field.name, getattr(self, field.name)) for field in dataclasses.fields(self))
        shown = (
            f"{name}={format_abridged(value)}" for name, value in values if value not in _EMPTY
        )
        return f"{type(self).__qualname__}({', '.join(shown)})"

    def _repr_html_(self) -> str | None:
        return _core.to_html(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


_EMPTY: tuple[object, ...] = (None, "", [])


def format_abridged(value: object) -> str:
    if isinstance(value, list) and len(value) > _MAX_SHOWN_ITEMS:
        return f"{repr(value[:_MAX_SHOWN_ITEMS])[:-1]}, ... {len(value) - _MAX_SHOWN_ITEMS} more]"
    return repr(value)
