"""Permission to take nodes down, for a scheduler that does so itself."""

from __future__ import annotations

from hostwave import _core, v1
from hostwave._fleet import Fleet
from hostwave._inputs import (
    Names,
    Objects,
    PolicyLike,
    Time,
    as_json,
    as_list,
    as_text,
    read_request,
)


class Ledger:
    """Answers "may these nodes go down now, and if not, why?".

    It keeps its own copy of the fleet. Every method is safe from any thread, and a query's cost
    does not grow with the fleet. A node expands to its hardware unit. `now` is by default
    the present time.
    """

    def __init__(
        self, fleet: Fleet, policy: PolicyLike | None = None, *, now: Time | None = None
    ) -> None:
        self._native = _core.Ledger(fleet._native, read_request(policy, now=now))

    def apply(self, objects: Objects) -> None:
        """Applies changed objects or watch events. If any cannot be read, none is applied."""
        self._native.apply(as_json(objects))

    def check(self, nodes: Names, *, now: Time | None = None) -> v1.Admission:
        """Checks an outage that would begin at `now`, and reserves no budget."""
        return self._native.check(as_list(nodes, "nodes"), as_text(now))

    def try_admit(self, nodes: Names, *, now: Time | None = None) -> v1.Admission:
        """Atomically checks and, if `admitted`, reserves budget until the nodes are released."""
        return self._native.try_admit(as_list(nodes, "nodes"), as_text(now))

    def release(self, nodes: Names) -> None:
        """Ends the hold. Pods that are not yet Ready still count against their budgets."""
        self._native.release(as_list(nodes, "nodes"))

    def budgets(self) -> list[v1.Budget]:
        """Every budget as it stands now, by name."""
        return self._native.budgets()
