"""FakeGke's audit must be able to fail."""

import objects
from control_plane import wait_until
from fake_gke import TRIGGER


def test_the_audit_catches_a_loop_that_waits_only_for_the_label(api, gke):
    names = ["a", "b", "c"]
    gke.add_nodes(names)
    api.create(objects.deployment("llama", 3, gpus=8), objects.pdb("llama", 1))
    gke.wait_for_pods(3)
    gke.enforce_floors({"llama": 2})
    gke.behaviour.downtime = 600

    for name in names:
        path = f"/api/v1/nodes/{name}"
        api.patch(path, {"metadata": {"labels": {TRIGGER: "true"}}})
        wait_until(
            lambda p=path: TRIGGER not in api.get(p)["metadata"]["labels"], "the label to go"
        )

    wait_until(lambda: sum("died with" in fault for fault in gke.faults) == 3, "pods to die")
    wait_until(lambda: any("under its floor" in fault for fault in gke.faults), "a broken budget")
    assert gke.triggers == dict.fromkeys(names, 1)
