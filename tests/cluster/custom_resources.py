"""Installs and removes CustomResourceDefinitions. No controller runs for them."""

from control_plane import ApiError, ControlPlane, wait_until

DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def wait_until_served(api: ControlPlane, group: str, version: str, plural: str) -> str:
    """Returns the path of the resource's objects in the namespace `default`."""

    def is_served() -> bool:
        try:
            resources = api.get(f"/apis/{group}/{version}")["resources"]
        except ApiError:
            return False
        groups = [entry["name"] for entry in api.get("/apis")["groups"]]
        return group in groups and plural in [resource["name"] for resource in resources]

    wait_until(is_served, f"{plural}.{group}")
    return f"/apis/{group}/{version}/namespaces/default/{plural}"


def define_resource(api: ControlPlane, group: str, version: str, kind: str) -> str:
    """Defines a kind that accepts any fields. Returns the path as `wait_until_served` does."""
    plural = kind.lower() + "s"
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    served_as = {"name": version, "served": True, "storage": True}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"plural": plural, "kind": kind},
        "versions": [served_as | {"schema": {"openAPIV3Schema": schema}}],
    }
    api.request("POST", DEFINITIONS, {"metadata": {"name": f"{plural}.{group}"}, "spec": spec})
    return wait_until_served(api, group, version, plural)


def delete_definitions(api: ControlPlane) -> None:
    # Deleting the collection would leave the definitions' objects in etcd.
    for definition in api.items(DEFINITIONS):
        api.delete(f"{DEFINITIONS}/{definition['metadata']['name']}")
    wait_until(lambda: not api.items(DEFINITIONS), "the deletion of the definitions")
