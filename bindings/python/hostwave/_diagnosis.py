"""Checks for risks before maintenance, and diagnoses disruptions after it."""

from __future__ import annotations

import os
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from hostwave import _core, v1
from hostwave._fleet import Fleet
from hostwave._inputs import (
    Duration,
    Objects,
    Path,
    PolicyLike,
    Time,
    as_json,
    as_text,
    check_path_exists,
    is_path,
    read_request,
)


def check(
    fleet: Fleet, *, policy: PolicyLike | None = None, now: Time | None = None
) -> v1.CheckResult:
    """Lists the risks for the next maintenance, most severe first, each with its fix."""
    plan_request = read_request(policy, now=now)
    return _core.check(
        fleet._native, v1.CheckRequest(policy=plan_request.policy, now=plan_request.now)
    )


def diagnose(
    fleet: Fleet | None = None,
    *,
    time: Time | timedelta,
    window: Duration | None = None,
    node: str = "",
    pool: str = "",
    workload: str = "",
    evidence: Path | Iterable[Path | Objects] = (),
    exported_since: Time | timedelta | None = None,
    journal: Path | None = None,
    ask_google: bool = False,
    project: str = "",
    location: str = "",
    cluster: str = "",
    now: Time | None = None,
) -> v1.Diagnosis:
    """Says whether host maintenance caused a disruption. What is missing is reported as a gap.

    Args:
        time: When it happened, or how long before `now`.
        window: How far from then evidence counts. Default 30 minutes.
        node: Ask about this node; or a `pool`, or a `workload` as [NAMESPACE/]NAME.
        evidence: Exported log entries or PromQL results: a path, or a list of paths and data.
        exported_since: Asserts that the exports are complete from this time on.
        journal: The journal of a run.
        ask_google: Query Cloud Logging and Cloud Monitoring, with your default credentials.
        project: With `location` and `cluster`, which cluster. By default, what the fleet says.
    """
    present = read_request(now=now).now
    assert present is not None
    request = v1.DiagnosisRequest(
        time=_core.parse_past_time(as_text(time), present),
        now=present,
        node=node,
        pool=pool,
        workload=workload,
        project=project,
        location=location,
        cluster=cluster,
    )
    if window is not None:
        request.window = _core.parse_duration(as_text(window))
    if exported_since is not None:
        request.exported_since = _core.parse_past_time(as_text(exported_since), present)
    is_single_source = isinstance(evidence, str | os.PathLike | bytes | dict)
    sources: Any = [evidence] if is_single_source else evidence
    paths: list[str] = []
    texts: list[bytes] = []
    for source in sources:
        if is_path(source):
            paths.append(check_path_exists(source))
        else:
            texts.append(as_json(source))
    native = None if fleet is None else fleet._native
    journal = "" if journal is None else check_path_exists(journal)
    return _core.diagnose(native, request, paths, texts, journal, ask_google)
