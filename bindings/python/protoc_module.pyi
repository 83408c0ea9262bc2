"""Stands for each module that protoc writes, since those have no types."""

from typing import Any

def __getattr__(name: str) -> Any: ...
