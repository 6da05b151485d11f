"""Dataclasses whose fields carry their own bounds, unit and description.

Command options, ROS parameters, launch arguments and the tables in the docs all come from these.
"""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from os import PathLike, fspath
from typing import Any, TypeVar, get_args, get_origin

from lidar_sr_ros.errors import SettingError

T = TypeVar("T")
Self = TypeVar("Self", bound="Options")


@dataclass(frozen=True)
class Option:
    """One field's definition."""

    name: str
    kind: type
    many: bool
    default: Any
    help: str
    choices: tuple[Any, ...] = ()
    bounds: tuple[float, float] | None = None
    unit: str = ""
    flag: str = ""

    def allowed(self) -> str:
        """Return the choices or the bounds, in words."""
        if self.bounds:
            return f"{self.bounds[0]} to {self.bounds[1]} {self.unit}".strip()
        return ", ".join(map(str, self.choices)) or self.unit

    def describe(self) -> str:
        """Return the description, followed by what is allowed."""
        return f"{self.help} ({self.allowed()})" if self.allowed() else self.help

    def checked(self, value: Any) -> Any:
        """Return a value in the field's own type, or raise a `SettingError`."""
        if not self.many:
            return self._checked_item(value)
        if isinstance(value, str) or not isinstance(value, Iterable):
            raise SettingError(f"{self.name} must be a list, not {value!r}")
        return tuple(self._checked_item(item) for item in value)

    def parse(self, text: str) -> Any:
        """Read one value, or one item of a list, from the text that a user typed."""
        try:
            value = (
                {"true": True, "false": False}[text.lower()]
                if self.kind is bool
                else self.kind(text)
            )
        except (KeyError, ValueError):
            value = text
        return self._checked_item(value)

    def _checked_item(self, value: Any) -> Any:
        value = fspath(value) if isinstance(value, PathLike) else value
        accepted, noun = _KINDS[self.kind]
        if not isinstance(value, accepted) or isinstance(value, bool) != (self.kind is bool):
            raise SettingError(f"{self.name} must be {noun}, not {value!r}")
        value = self.kind(value)
        if self.choices and value not in self.choices:
            raise SettingError(f"{self.name} must be one of {self.allowed()}, not {value!r}")
        if self.bounds and value != self.default and not self.bounds[0] <= value <= self.bounds[1]:
            raise SettingError(f"{self.name} must be from {self.allowed()}, not {value!r}")
        return value


_KINDS: dict[type, tuple[type, str]] = {
    bool: (bool, "true or false"),
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    str: (str, "text"),
}


def option(default: T, description: str, **limits: Any) -> T:
    """Define a field of an `Options` dataclass.

    `limits` are `choices`, `bounds`, `unit` and `flag`.
    """
    return field(default=default, metadata={"help": description, **limits})


def like(definition: type["Options"], name: str) -> Any:
    """Define a field in the same way as another dataclass does."""
    (same,) = (each for each in fields(definition) if each.name == name)
    return field(default=same.default, metadata=same.metadata)


def unknown(name: str, known: Iterable[str]) -> SettingError:
    """Return the error for a misspelt key, which suggests the nearest known one."""
    close = difflib.get_close_matches(name, list(known), 1)
    return SettingError(
        f"unknown setting {name}" + (f"; did you mean {close[0]}?" if close else "")
    )


@dataclass(frozen=True)
class Options:
    """A dataclass of options, which checks its fields when it is made."""

    def __post_init__(self) -> None:
        for name, each in self.options().items():
            object.__setattr__(self, name, each.checked(getattr(self, name)))

    @classmethod
    def options(cls) -> dict[str, Option]:
        """Return the fields' definitions by name."""
        found = {}
        for each in fields(cls):
            many = get_origin(each.type) is tuple
            kind: Any = get_args(each.type)[0] if many else each.type
            found[each.name] = Option(each.name, kind, many, each.default, **each.metadata)
        return found

    @classmethod
    def flag(cls, name: str) -> str:
        """Return a field's command-line option."""
        return "--" + (cls.options()[name].flag or name.replace("_", "-"))

    def words(self, implied: Mapping[str, Any] | None = None) -> list[str]:
        """Return the command-line options that ask for these values.

        `implied` replaces some defaults.
        """
        words = []
        for name, each in self.options().items():
            if (value := getattr(self, name)) != (implied or {}).get(name, each.default):
                values = value if each.many else [] if each.kind is bool else [value]
                words += [self.flag(name), *map(str, values)]
        return words

    @classmethod
    def from_mapping(cls: type[Self], values: Mapping[str, Any]) -> Self:
        """Make the options as the constructor does, but name any misspelt key."""
        for name in values.keys() - cls.options().keys():
            raise unknown(name, cls.options())
        return cls(**values)
