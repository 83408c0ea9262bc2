"""The Python package on a real control plane."""

from runs import serve

import hostwave


def test_python_reads_plans_and_maintains_a_live_cluster(api, gke):
    names = serve(api, gke, {"llama": (3, 8, 1)})
    plan = hostwave.plan(hostwave.snapshot())
    assert len(plan.waves) == 3
    returned = []
    report = hostwave.run(
        plan, after_return=lambda call: returned.extend(call.nodes), hook_threads=2
    )

    assert report.ok, report
    assert sorted(returned) == names
    assert gke.triggers == dict.fromkeys(names, 1)
    assert gke.faults == []
    assert hostwave.status().units_done == 3
