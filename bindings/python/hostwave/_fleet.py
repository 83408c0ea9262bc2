"""Fleets, and sets of their nodes."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Iterator
from pathlib import Path as FilePath
from typing import TYPE_CHECKING, Any

from hostwave import _core, v1
from hostwave._errors import InputError
from hostwave._inputs import (
    Duration,
    Names,
    Objects,
    Path,
    PolicyLike,
    Time,
    as_json,
    as_path,
    check_path_exists,
    is_path,
    read_request,
)
from hostwave._message import format_abridged

if TYPE_CHECKING:
    import pandas


def load(*sources: Path | Objects) -> Fleet:
    """Reads kubectl and gcloud dumps, and snapshots, into one fleet.

    A source is a path, an open file, JSON or YAML as bytes, a dict, an object of the official
    Kubernetes client, or a list of those objects. Paths are read first. Of objects with the same
    name, the last wins.
    """
    if not sources:
        raise TypeError("load() needs a source; snapshot() reads the live cluster")
    paths = [check_path_exists(source) for source in sources if is_path(source)]
    objects: list[Any] = [source for source in sources if not is_path(source)]
    return Fleet(_core.load(paths, [as_json(each) for each in objects]))


def snapshot(*, kubeconfig: Path = "", context: str = "") -> Fleet:
    """Reads the cluster that kubectl would use. What it could not read becomes a warning."""
    fleet, messages = _core.snapshot(as_path(kubeconfig), context)
    for message in messages:
        warnings.warn(message, stacklevel=2)
    return Fleet(fleet)


class Fleet:
    """Everything that hostwave knows about one cluster. It never changes, so threads may share it.

    `load` and `snapshot` make one.
    """

    def __init__(self, native: _core.Fleet) -> None:
        self._native = native

    @property
    def nodes(self) -> NodeSet:
        """Every node."""
        return NodeSet(self, self._native.nodes())

    def select(
        self,
        selector: str = "",
        *,
        pool: Names | None = None,
        zone: Names | None = None,
        node: Names | None = None,
        taint: Names | None = None,
        accelerators: bool = False,
        pending: bool = False,
        due_within: Duration | None = None,
        fits: Path | Objects | None = None,
        now: Time | None = None,
    ) -> NodeSet:
        """The nodes that pass every filter, as `hostwave nodes` finds them.

        Args:
            selector: A Kubernetes label selector.
            pool: In this node pool, or any of several. `zone` and `node` are alike.
            taint: With each of these taints, as KEY[=VALUE][:EFFECT].
            accelerators: With GPUs or TPUs.
            pending: With a maintenance event that has not begun.
            due_within: Whose maintenance Google starts this soon after `now`.
            fits: Whose labels and taints admit this pod, or this workload's pods.
        """
        request = read_request(
            selector=selector,
            pools=pool,
            zones=zone,
            nodes=node,
            taints=taint,
            accelerators=accelerators,
            pending=pending,
            due_within=due_within,
            now=now,
        )
        nodes = self._native.select(request)
        if fits is not None:
            pod: Any = fits
            source = check_path_exists(pod) if is_path(pod) else "fits"
            text = FilePath(source).read_bytes() if is_path(pod) else as_json(pod)
            nodes &= self._native.fitting(text, source)
        # A request can repeat only filters that mean the same there, and at any time.
        repeatable = fits is None and due_within is None and request.selection != v1.Selection()
        return NodeSet(self, nodes, request.selection if repeatable else None)

    def pods(self, nodes: NodeSet | None = None, *, policy: PolicyLike | None = None) -> v1.PodList:
        """How a drain would treat each pod now: on `nodes`, or everywhere."""
        native = None if nodes is None else nodes._get_native_in(self)
        return _core.list_pods(self._native, native, read_request(policy))

    def updated(self, *objects: Objects) -> Fleet:
        """A copy with these objects or watch events applied."""
        return Fleet(_core.update(self._native, [as_json(each) for each in objects]))

    def to_json(self) -> str:
        """The same bytes as `hostwave snapshot`."""
        return self._native.to_json()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fleet) and (self is other or self.to_json() == other.to_json())

    def __reduce__(self) -> tuple[Any, ...]:
        return load, (self.to_json().encode(),)

    def __repr__(self) -> str:
        nodes, pods, pdbs = self._native.counts()
        return f"<Fleet: nodes {nodes}, pods {pods}, PDBs {pdbs}>"


class NodeSet:
    """Nodes of one fleet. It yields their names, sorted, and combines with &, | and -."""

    def __init__(
        self, fleet: Fleet, native: _core.NodeSet, selection: v1.Selection | None = None
    ) -> None:
        self._fleet = fleet
        self._native = native
        self._filters = selection

    @functools.cached_property
    def names(self) -> list[str]:
        """Sorted."""
        return self._fleet._native.names(self._native)

    def describe(self) -> v1.NodeList:
        """Each node's pool, hardware and maintenance, as `hostwave nodes` prints them."""
        return self._fleet._native.describe(self._native)

    def to_pandas(self) -> pandas.DataFrame:
        """`describe`, a row for each node."""
        return self.describe().to_pandas()

    def _get_native_in(self, fleet: Fleet) -> _core.NodeSet:
        """The same nodes by their ids in `fleet`, which may be another one."""
        if fleet is self._fleet or not self:
            return self._native
        return fleet.select(node=self.names)._native

    def _selection(self, fleet: Fleet) -> v1.Selection:
        if self._filters is not None and fleet is self._fleet:
            return self._filters
        if not self:
            raise InputError("the set of nodes is empty")
        return v1.Selection(nodes=self.names)

    def __len__(self) -> int:
        return len(self._native)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._fleet._native.holds(self._native, name)

    def __and__(self, other: NodeSet) -> NodeSet:
        return NodeSet(self._fleet, self._native & other._get_native_in(self._fleet))

    def __or__(self, other: NodeSet) -> NodeSet:
        return NodeSet(self._fleet, self._native | other._get_native_in(self._fleet))

    def __sub__(self, other: NodeSet) -> NodeSet:
        return NodeSet(self._fleet, self._native - other._get_native_in(self._fleet))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NodeSet) and self.names == other.names

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._fleet, self.names, self._filters)

    def __repr__(self) -> str:
        return f"NodeSet({format_abridged(self.names)})"

    def __str__(self) -> str:
        return str(self.describe())


def _restore(fleet: Fleet, names: list[str], selection: v1.Selection | None) -> NodeSet:
    nodes = fleet.select(node=names) if names else fleet.nodes - fleet.nodes
    return NodeSet(fleet, nodes._native, selection)
