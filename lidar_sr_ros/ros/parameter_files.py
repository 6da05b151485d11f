"""ROS parameter files, as the node and the launch file both read them. It needs no ROS."""

import difflib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from lidar_sr_ros.errors import SettingError, one_line
from lidar_sr_ros.ros.settings import NodeSettings

Sections = dict[str, dict[str, Any]]  # flat parameters, by the pattern of their nodes
QOS_PREFIX = "qos_overrides."
_MOST_BYTES = 2**22
_MOST_KEYS = 10**5
_SAFETY = "measured_only"  # any key with its first word is suspect
_ALIKE = 0.85  # from which a key that all nodes share is taken for a misspelt one of ours


class _Loader(yaml.SafeLoader):
    """Also reads lists as launch_ros writes them, with Python's tag for a tuple, which ROS ignores."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        """Merge the sections that have one name, as ROS does, where PyYAML would keep the last."""
        self.flatten_mapping(node)
        merged: dict[Any, Any] = {}
        for key_node, value in node.value:
            key = self.construct_object(key_node, deep=True)
            known = merged.get(key)
            if isinstance(known, yaml.MappingNode) and isinstance(value, yaml.MappingNode):
                value = yaml.MappingNode(value.tag, known.value + value.value)
            elif isinstance(known, yaml.MappingNode) and value.tag.endswith(":null"):
                continue
            merged[key] = value
        return {key: self.construct_object(value, deep=deep) for key, value in merged.items()}


def _as_list(loader: _Loader, node: Any) -> list[Any]:
    return loader.construct_sequence(node, deep=True)


_Loader.add_constructor("tag:yaml.org,2002:python/tuple", _as_list)


def _flattened(tree: Mapping[Any, Any], prefix: str, flat: dict[str, Any]) -> dict[str, Any]:
    for key, value in tree.items():
        if len(flat) > _MOST_KEYS:
            raise ValueError(f"it has more than {_MOST_KEYS} keys")
        if isinstance(value, dict):
            _flattened(value, f"{prefix}{key}.", flat)
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _typed(name: str, value: Any) -> Any:
    """Give a YAML value the type that ROS would.

    A ROS list has one type, and `1e-3` is text to PyYAML but a number to ROS.
    """
    option = NodeSettings.options().get(name)
    if isinstance(value, list):
        value = [_typed(name, each) for each in value]
        return [*map(float, value)] if {*map(type, value)} == {int, float} else value
    if (
        option
        and option.kind is float
        and re.fullmatch(r"[-+]?[\d.]*\de[-+]?\d+", str(value), re.I)
    ):
        return float(value)
    return value


def read(path: Path) -> Sections:
    """Read every section of a parameter file."""
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError(f"it is larger than {_MOST_BYTES} bytes")
        sections: Sections = {}
        for key, value in _flattened(
            dict(yaml.load(path.read_bytes(), _Loader) or {}), "", {}
        ).items():
            nodes, _, name = key.partition(".ros__parameters.")
            if not name and not key.endswith(".ros__parameters"):
                raise ValueError(f"{key} does not stand under a node's ros__parameters")
            if name:
                sections.setdefault(re.sub(r"[./]+", "/", nodes), {})[name] = _typed(name, value)
    except (OSError, yaml.YAMLError, TypeError, ValueError, RecursionError) as error:
        raise SettingError(f"cannot read the parameter file {path}: {one_line(error)}") from error
    return sections


def write(path: Path, sections: Sections) -> None:
    """Write sections as ROS reads them, which is without aliases and without empty values."""
    tree = {"/no_such_node": {"ros__parameters": {"use_sim_time": False}}}  # nor may it be empty
    for nodes, values in sections.items():
        if kept := {name: value for name, value in values.items() if value not in (None, [])}:
            tree[nodes] = {"ros__parameters": kept}
    path.write_text(yaml.safe_dump(tree, sort_keys=False, allow_unicode=True), "utf-8")


def _matches(nodes: str, node: str) -> bool:
    parts = {"**": r"(/\w+)*", "*": r"/\w+"}
    return bool(
        re.fullmatch(
            "".join(parts.get(p, "/" + re.escape(p)) for p in nodes.strip("/").split("/")), node
        )
    )


def for_node(sections: Sections, node: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the parameters that a node shares with others, and those that are written for it by name."""
    shared: dict[str, Any] = {}
    own: dict[str, Any] = {}
    for nodes in sorted(sections, key=lambda each: "*" not in each):
        if _matches(nodes, node):
            (shared if nodes.endswith("*") else own).update(sections[nodes])
    return shared, own


def _words(name: str) -> str:
    """Return a key's words, whatever their case, their order and what parts them."""
    apart = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return "".join(sorted(re.findall(r"[a-z\d]+", apart)))


def lookalikes(shared: Iterable[str]) -> list[str]:
    """Return a warning for each shared key that is nearly one of the node's."""
    known = list(NodeSettings.options())
    by_words = {_words(name): name for name in known}
    warnings = []
    for name in sorted(set(shared).difference(known)):
        close = difflib.get_close_matches(name.lower(), known, 1, _ALIKE)
        close += [
            by_words[each] for each in difflib.get_close_matches(_words(name), by_words, 1, _ALIKE)
        ]
        close += [_SAFETY] * ("measured" in name.lower())
        if close:
            warnings.append(f"the shared parameter {name} is ignored; did you mean {close[0]}?")
    return warnings
