"""Turns Python's values into the text that the library reads."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import IO, Any, Protocol, cast

from hostwave import _core, v1
from hostwave._errors import InputError


class KubernetesModel(Protocol):
    """An object of the official Kubernetes client, such as a V1Node or a V1PodList."""

    def to_dict(self) -> Any: ...


Path = str | os.PathLike[str]
Object = Mapping[str, Any] | KubernetesModel
# Kubernetes and GKE objects in memory: JSON or YAML, one object or list, or several.
Objects = bytes | IO[Any] | Object | Iterable[Object]
# A time with its zone, or text as the flags take it.
Time = datetime | str
Duration = timedelta | str
# One value, or any of several.
Names = str | Iterable[str]
# A policy, its fields as in a policy file, or that file's path or bytes.
PolicyLike = v1.Policy | Mapping[str, Any] | Path | bytes


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def as_path(path: Any) -> str:
    return os.path.expanduser(os.fsdecode(path))


def check_path_exists(path: Any) -> str:
    """The path as text. Raises Python's own OSError if it does not exist."""
    text = as_path(path)
    if text.startswith(('{"', "[{")) or "\n" in text:  # An OSError would quote all of it.
        raise TypeError("a str is a path: pass JSON or YAML as bytes, with .encode()")
    os.stat(text)
    return text


def as_text(value: Time | Duration | None) -> str:
    if isinstance(value, timedelta):
        return f"{round(value.total_seconds())}s"
    if isinstance(value, datetime):
        if value.utcoffset() is None:
            raise InputError(f"the datetime {value} has no time zone: give it a tzinfo")
        return value.isoformat()
    return "" if value is None else value


def as_list(names: Names | None, keyword: str) -> list[str]:
    if names is None:
        return []
    listed = [names] if isinstance(names, str) else list(names)
    if not listed:  # The library would treat it as no filter, and select every node.
        raise InputError(f"{keyword} is an empty list, which selects nothing")
    return listed


def _from_model(model: Any) -> dict[str, Any]:
    fields = {key: getattr(model, name) for name, key in model.attribute_map.items()}
    if "metadata" in fields and fields.get("kind", "") is None:
        # The items of a list come without their kind, which their class gives.
        fields["kind"] = re.sub(r"^.*?V\d+((alpha|beta)\d+)?", "", type(model).__name__)
    return {key: value for key, value in fields.items() if value is not None}


def _to_encodable(value: Any) -> Any:
    if isinstance(value, datetime | timedelta):
        return as_text(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(type(value), "attribute_map"):
        return _from_model(value)
    if hasattr(type(value), "tolist"):  # NumPy's numbers and pandas' columns.
        return value.tolist()
    if hasattr(value, "to_dict"):  # The dynamic client's objects.
        return value.to_dict()
    if isinstance(value, Iterable):
        return list(value)
    raise TypeError(f"a {type(value).__name__} is not a Kubernetes object")


def as_json(objects: Objects) -> bytes:
    if hasattr(type(objects), "read"):
        content = cast(IO[Any], objects).read()
        return content.encode() if isinstance(content, str) else bytes(content)
    if isinstance(objects, bytes | bytearray | memoryview):
        return bytes(objects)
    if isinstance(objects, str):
        raise TypeError("pass JSON or YAML as bytes, with .encode()")
    if isinstance(objects, list | tuple) and any(map(is_path, objects)):
        raise TypeError("a list holds objects: pass several files as load(*paths)")
    text = json.dumps(objects, default=_to_encodable).encode()
    if b'"api_version": ' in text and b'"resource_version": ' in text:
        raise InputError(
            "to_dict() renames a Kubernetes object's fields: pass the client's object itself"
        )
    return text


def make_policy_flags(policy: PolicyLike | None) -> _core.RequestFlags:
    flags = _core.RequestFlags()
    if isinstance(policy, v1.Policy):
        flags.policy_text = policy.to_json()
    elif isinstance(policy, Mapping):
        flags.policy_text = json.dumps(policy, default=_to_encodable)
    elif isinstance(policy, bytes):
        flags.policy_text = policy.decode()
    elif policy is not None:
        flags.policy_file = check_path_exists(policy)
    return flags


def read_request(policy: PolicyLike | None = None, **flag_values: Any) -> v1.PlanRequest:
    """The request that the command would make of these flags, by their names in RequestFlags."""
    flags = make_policy_flags(policy)
    for name, value in flag_values.items():
        if name in ("pools", "zones", "taints", "nodes"):
            value = as_list(value, name.removesuffix("s"))
        elif isinstance(value, datetime | timedelta):
            value = as_text(value)
        try:
            if value is not None:
                setattr(flags, name, value)
        except TypeError:
            raise TypeError(f"{name} cannot be {value!r}") from None
    return _core.make_request(flags)
