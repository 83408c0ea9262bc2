#include "support/builders.h"

#include <cstdlib>
#include <iostream>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "model/gke_labels.h"

namespace hostwave::test {
namespace {

constexpr char kTemplateHash[] = "5d9c7b8f6";

Node MakeMachine(const std::string& name, const std::string& pool,
                 const std::string& zone, const std::string& type, int cpus) {
  const Resources resources{.cpu_millis = cpus * 1000,
                            .memory_bytes = int64_t{cpus} << 32,
                            .pods = 110};
  return {.name = name,
          .uid = "uid-" + name,
          .provider_id = absl::StrCat("gce://project/", zone, "/", name),
          .labels = {{gke_labels::kPool, pool},
                     {gke_labels::kZone, zone},
                     {gke_labels::kMachineType, type},
                     {gke_labels::kHostname, name}},
          .allocatable = resources,
          .capacity = resources,
          .version = kVersion,
          .boot_id = "boot-" + name};
}

OwnerRef MakeOwner(const std::string& api_version, const std::string& kind,
                   const std::string& name) {
  return {api_version, kind, name, absl::StrCat("uid-", kind, "-", name)};
}

Controller MakeController(const OwnerRef& owner) {
  return {.api_version = owner.api_version,
          .kind = owner.kind,
          .name = owner.name,
          .uid = owner.uid};
}

OwnerRef MakeReplicaSetRef(const std::string& app) {
  return MakeOwner("apps/v1", "ReplicaSet",
                   absl::StrCat(app, "-", kTemplateHash));
}

void AddPod(Fleet& fleet, Pod pod) {
  const std::optional<NodeId> node = fleet.FindNode(pod.node);
  if (node && fleet.node(*node).capacity.tpus > 0 && pod.requests.gpus > 0) {
    pod.requests.tpus = std::min(std::exchange(pod.requests.gpus, 0),
                                 fleet.node(*node).capacity.tpus);
  }
  Add(fleet, std::move(pod));
}

Pdb MakePdb(const std::string& app) {
  return {
      .name = app,
      .selector = std::vector<Requirement>{{.key = "app", .values = {app}}}};
}

}  // namespace

void Add(Fleet& fleet, Change change) {
  if (const absl::Status status = fleet.Apply(std::move(change));
      !status.ok()) {
    std::cerr << status << "\n";
    std::abort();
  }
}

Node CpuNode(const std::string& name, const std::string& pool,
             const std::string& zone) {
  return MakeMachine(name, pool, zone, "n2-standard-32", 32);
}

Node GpuNode(const std::string& name, const std::string& pool,
             const std::string& zone) {
  Node node = MakeMachine(name, pool, zone, "a3-highgpu-8g", 208);
  node.labels = node.labels.With(gke_labels::kGpu, "nvidia-h100-80gb");
  node.taints = {{gke_labels::kGpuResource, "present"}};
  node.capacity.gpus = node.allocatable.gpus = 8;
  return node;
}

Node TpuNode(const std::string& name, const std::string& pool,
             const std::string& topology, const std::string& zone) {
  Node node = MakeMachine(name, pool, zone, "ct5p-hightpu-4t", 208);
  node.labels = node.labels.With(gke_labels::kTpu, "tpu-v5p-slice")
                    .With(gke_labels::kTpuTopology, topology);
  node.taints = {{gke_labels::kTpuResource, "present"}};
  node.capacity.tpus = node.allocatable.tpus = 4;
  return node;
}

Node WithPendingEvent(Node node, absl::Time start) {
  node.maintenance = MaintenanceEvent{.start = start};
  return node;
}

Names AddNodes(Fleet& fleet, const Node& node_template, int count) {
  const std::string pool =
      node_template.hardware.pool.empty()
          ? std::string(node_template.labels.Get(gke_labels::kPool))
          : node_template.hardware.pool;
  Names names;
  for (size_t i = fleet.NodesInPool(pool).size(); std::ssize(names) < count;
       ++i) {
    Node node = node_template;
    node.name = absl::StrCat(pool, "-", absl::Dec(i, absl::kZeroPad3));
    node.uid = "uid-" + node.name;
    node.boot_id = "boot-" + node.name;
    node.provider_id = absl::StrCat("gce://project/",
                                    node_template.labels.Get(gke_labels::kZone),
                                    "/", node.name);
    node.labels = node.labels.With(gke_labels::kHostname, node.name);
    names.push_back(node.name);
    Add(fleet, std::move(node));
  }
  return names;
}

Pod BarePod(const std::string& name, const std::string& node, int gpus) {
  static const auto kTolerant = std::make_shared<const Placement>(Placement{
      .tolerations = {{gke_labels::kGpuResource, Toleration::Op::kExists},
                      {gke_labels::kTpuResource, Toleration::Op::kExists}}});
  return {.name = name,
          .uid = "uid-" + name,
          .node = node,
          .labels = {{"app", name}},
          .requests = {.cpu_millis = 100,
                       .memory_bytes = 1 << 28,
                       .gpus = gpus,
                       .pods = 1},
          .placement = gpus > 0 ? kTolerant : nullptr};
}

Pod DeploymentPod(const std::string& app, const std::string& name,
                  const std::string& node, int gpus) {
  Pod pod = BarePod(name, node, gpus);
  pod.labels = {{"app", app}, {"pod-template-hash", kTemplateHash}};
  pod.controller = MakeReplicaSetRef(app);
  return pod;
}

Pod JobPod(const std::string& app, int index, const std::string& node,
           int gpus) {
  Pod pod = BarePod(absl::StrCat(app, "-", index), node, gpus);
  pod.controller = MakeOwner("batch/v1", "Job", app);
  pod.labels = {{"app", app},
                {"batch.kubernetes.io/job-name", app},
                {"batch.kubernetes.io/controller-uid", pod.controller.uid}};
  pod.annotations = {
      {"batch.kubernetes.io/job-completion-index", absl::StrCat(index)}};
  return pod;
}

void AddDaemonSet(Fleet& fleet) {
  for (const std::string& node : GetNames(fleet, fleet.nodes())) {
    Pod pod = BarePod("agent-" + node, node);
    pod.ns = "telemetry";
    pod.labels = {{"app", "agent"}};
    pod.controller = MakeOwner("apps/v1", "DaemonSet", "agent");
    Add(fleet, std::move(pod));
  }
}

void AddDeployment(Fleet& fleet, const std::string& app, const Names& nodes,
                   int gpus) {
  Controller deployment =
      MakeController(MakeOwner("apps/v1", "Deployment", app));
  Controller replica_set = MakeController(MakeReplicaSetRef(app));
  replica_set.controller = MakeOwner("apps/v1", "Deployment", app);
  deployment.replicas = replica_set.replicas =
      static_cast<int32_t>(nodes.size());
  Add(fleet, std::move(deployment));
  Add(fleet, std::move(replica_set));
  for (size_t i = 0; i < nodes.size(); ++i) {
    AddPod(fleet,
           DeploymentPod(app, absl::StrCat(app, "-", i), nodes[i], gpus));
  }
}

void AddJob(Fleet& fleet, const std::string& app, const Names& nodes,
            int gpus) {
  Add(fleet, MakeController(MakeOwner("batch/v1", "Job", app)));
  for (int i = 0; i < std::ssize(nodes); ++i) {
    AddPod(fleet, JobPod(app, i, nodes[i], gpus));
  }
}

Pdb MaxUnavailable(const std::string& app, int value, bool percent) {
  Pdb pdb = MakePdb(app);
  pdb.max_unavailable = Pdb::Amount{value, percent};
  return pdb;
}

Pdb MinAvailable(const std::string& app, int value, bool percent) {
  Pdb pdb = MakePdb(app);
  pdb.min_available = Pdb::Amount{value, percent};
  return pdb;
}

Names GetNames(const Fleet& fleet, const NodeSet& nodes) {
  Names names;
  for (const NodeId id : fleet.SortedByName(nodes))
    names.push_back(fleet.node(id).name);
  return names;
}

}  // namespace hostwave::test
