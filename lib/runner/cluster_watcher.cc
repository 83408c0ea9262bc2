#include "runner/cluster_watcher.h"

#include <algorithm>
#include <optional>
#include <variant>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "workload/host_state.h"

namespace hostwave::run {

using Cause = AvailabilityTracker::Cause;

ClusterWatcher::ClusterWatcher(const Context& context, ClusterView& cluster,
                               AdmissionQueue& queue, BudgetHolds& holds,
                               Rules rules, const v1::Plan& plan,
                               const v1::Progress& progress)
    : context_(context),
      cluster_(cluster),
      admission_queue_(queue),
      holds_(holds),
      rules_(std::move(rules)),
      cluster_uid_(plan.cluster().uid()),
      availability_(plan, progress),
      scope_(plan),
      killed_pod_count_(progress.pods_killed()) {
  if (std::ranges::any_of(context.units, &UnitState::is_held))
    availability_.AssumeServicesDisrupted();
  for (const v1::Budget& budget : plan.budgets()) {
    if (budget.kind() == v1::Budget::FLOOR ||
        budget.kind() == v1::Budget::DEFAULT)
      planned_replicas_.emplace_back(budget.name(), budget.available());
  }
}

absl::Status ClusterWatcher::Observe(Observation observation) {
  const size_t previous_host_count = hosts_in_maintenance_.size();
  cluster_.BeginObservation(observation.now, observation.blind);
  if (observation.resync) {
    HOSTWAVE_RETURN_IF_ERROR(Resync(std::move(observation.changes)));
  } else if (!cluster_.is_synced()) {
    return absl::FailedPreconditionError(
        "the first observation is not a resync");
  } else {
    if (!observation.changes.empty()) context_.queue.Publish(kRecoveryTopic);
    for (Change& change : observation.changes)
      HOSTWAVE_RETURN_IF_ERROR(Apply(std::move(change)));
    for (const auto& [ns, name] : std::exchange(changed_pods_, {})) {
      if (const auto pod = context_.fleet().FindPod(ns, name)) AddPod(*pod);
    }
  }
  context_.jobs.EndObservation();
  if (hosts_in_maintenance_.size() < previous_host_count)
    last_return_time_ = context_.now();
  for (const v1::Operation& operation : observation.operations) {
    context_.queue.Publish(OperationTopic(operation.name()));
    context_.operations.Update(operation);
  }
  return absl::OkStatus();
}

absl::Status ClusterWatcher::Resync(std::vector<Change> changes) {
  Fleet observed;
  for (Change& change : changes)
    HOSTWAVE_RETURN_IF_ERROR(observed.Apply(std::move(change)));
  const std::string uid = observed.facts().uid.value_or("");
  if (!uid.empty() && !cluster_uid_.empty() && uid != cluster_uid_) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the plan was made for the cluster whose kube-system has the UID ",
        cluster_uid_, ", and this one's is ", uid));
  }
  if (!cluster_.is_synced()) scope_.ExcludeHostsInMaintenance(observed);
  cluster_.Reset(std::move(observed), rules_);
  const Fleet& fleet = context_.fleet();
  for (UnitState& unit : context_.units) {
    context_.queue.Enqueue(unit.index);
    if (!unit.is_waiting()) continue;
    for (const auto& [index, baseline, id, node] : ListUnitNodes(fleet, unit)) {
      if (baseline.has_ready_since()) continue;
      RecordBaseline(fleet, node,
                     *context_.units.Mutate(unit).mutable_nodes(index));
    }
  }
  hosts_in_maintenance_.clear();
  for (NodeId id : fleet.nodes().ids()) {
    const Node& node = fleet.node(id);
    if (node.maintenance_active) hosts_in_maintenance_.insert(node.name);
  }
  holds_.OnResync();
  context_.ledger().ExpectBlockedOrdinals();
  context_.ledger().ExpectReplacements();
  for (const auto& [budget, replicas] : planned_replicas_)
    context_.ledger().SetMinExpectedCount(budget, replicas);
  availability_.RemoveAllPods();
  context_.uncordon_throttle.RemoveAllPods();
  context_.jobs.OnResync();
  for (PodId pod : fleet.pods()) AddPod(pod);
  return absl::OkStatus();
}

absl::Status ClusterWatcher::Apply(Change change) {
  std::visit([this](const auto& object) { BeforeChange(object); }, change);
  HOSTWAVE_RETURN_IF_ERROR(context_.ledger().Apply(std::move(change)));
  if (const auto node = std::exchange(changed_node_, {})) OnNodeChanged(*node);
  return absl::OkStatus();
}

void ClusterWatcher::BeforeChange(const Pod& pod) {
  CountArrival(pod);
  RemoveOldVersion(pod.ns, pod.name, &pod);
  OnPodsChanged(pod.node);
  changed_pods_.emplace_back(pod.ns, pod.name);
}

// Counts the pods that are killed when the node's host goes down.
void ClusterWatcher::BeforeChange(const Node& node) {
  const Fleet& fleet = context_.fleet();
  const auto is_down = [](const Node& host) {
    return !host.ready && host.maintenance_active;
  };
  const std::optional<NodeId> id = fleet.FindNode(node.name);
  if (id && is_down(node) && !is_down(fleet.node(*id))) {
    const Workloads& workloads = context_.workloads();
    for (PodId pod : fleet.PodsOn(*id)) {
      if (workloads.pod(pod).live() && scope_.Contains(fleet, workloads, pod))
        ++killed_pod_count_;
    }
  }
  changed_node_ = node.name;
}

void ClusterWatcher::BeforeChange(const Controller& controller) {
  const Fleet& fleet = context_.fleet();
  const Controller* previous =
      fleet.FindController(controller.kind, controller.ns, controller.name);
  const std::string name =
      absl::StrCat(controller.kind, " ", QualifyName(controller));
  context_.jobs.OnControllerChange(name, previous, controller);
  // Pods that were observed before their owner may belong to its parent job.
  if (previous == nullptr) {
    for (const PodId id : context_.jobs.GetJob(name).pods)
      changed_pods_.emplace_back(fleet.pod(id).ns, fleet.pod(id).name);
  }
}

void ClusterWatcher::BeforeChange(const Removal& removal) {
  if (removal.kind == "Pod")
    RemoveOldVersion(removal.ns, removal.name, nullptr);
  if (removal.kind == "Node") {
    OnNodeChanged(removal.name);
    hosts_in_maintenance_.erase(removal.name);
  }
}

void ClusterWatcher::OnNodeChanged(const std::string& name) {
  const Node* node = FindNode(context_.fleet(), name);
  if (node != nullptr) context_.queue.Publish(PoolTopic(node->hardware.pool));
  if (node != nullptr && node->maintenance_active) {
    hosts_in_maintenance_.insert(name);
  } else {
    hosts_in_maintenance_.erase(name);
  }
  for (UnitState* unit : context_.units.FindByNode(name)) {
    // An upgrade causes many node changes, and subscribes to those it needs.
    if (unit->phase() != v1::Unit::UPGRADING)
      context_.queue.Enqueue(unit->index);
    if (node == nullptr || !unit->is_waiting()) continue;
    const auto& nodes = unit->record().nodes();
    const auto baseline =
        std::ranges::lower_bound(nodes, name, {}, &v1::NodeProgress::name);
    if (!baseline->has_ready_since() ||
        (node->pending() && !baseline->had_event())) {
      const int index = static_cast<int>(baseline - nodes.begin());
      RecordBaseline(context_.fleet(), *node,
                     *context_.units.Mutate(*unit).mutable_nodes(index));
    }
  }
}

void ClusterWatcher::OnPodsChanged(const std::string& node) {
  for (const UnitState* unit : context_.units.FindByNode(node)) {
    if (unit->is_held() && unit->in_service()) holds_.MarkStale(*unit);
    // A unit that waits for a budget is tried when that budget recovers.
    if (unit->phase() <= v1::Unit::TRIGGERING &&
        !admission_queue_.GetEntry(*unit).budget)
      context_.queue.Enqueue(unit->index);
  }
}

// Counts `pod` if it is newly bound to a cordoned node of a held unit.
void ClusterWatcher::CountArrival(const Pod& pod) {
  const Fleet& fleet = context_.fleet();
  for (UnitState* unit : context_.units.FindByNode(pod.node)) {
    if (!unit->is_held()) continue;
    const Node* node = FindNode(fleet, pod.node);
    const std::optional<PodId> previous = fleet.FindPod(pod.ns, pod.name);
    const bool was_bound = previous && fleet.pod(*previous).uid == pod.uid &&
                           fleet.pod(*previous).node == pod.node;
    if (node != nullptr && node->cordoned && !was_bound)
      ++unit->arrival_counts[pod.controller.name];
  }
}

Cause ClusterWatcher::FindCause(PodId id, const Pod* update) const {
  const Pod& pod = context_.fleet().pod(id);
  if (context_.ledger().IsMarkedStopped(id)) return Cause::kMaintenance;
  const Node* node = FindNode(context_.fleet(), pod.node);
  if (node != nullptr && node->maintenance_active) return Cause::kMaintenance;
  if (update != nullptr && update->finished() && !update->terminating)
    return Cause::kCompletion;
  // GKE evicts the pods of a pool that it upgrades in service.
  for (const UnitState* unit : context_.units.FindByNode(pod.node)) {
    if (unit->is_held() && unit->in_service()) return Cause::kMaintenance;
  }
  return Cause::kOther;
}

void ClusterWatcher::RemoveOldVersion(const std::string& ns,
                                      const std::string& name,
                                      const Pod* update) {
  const std::optional<PodId> pod = context_.fleet().FindPod(ns, name);
  if (!pod) return;
  // An OrderedReady StatefulSet recovers one pod at a time, which can continue
  // for longer than stall_timeout after the last host has returned.
  if (update != nullptr && update->ready && !context_.fleet().pod(*pod).ready &&
      context_.workloads().IsOrdered(*pod)) {
    last_return_time_ = context_.now();
  }
  RemovePod(*pod, FindCause(*pod, update));
  OnPodsChanged(context_.fleet().pod(*pod).node);
}

void ClusterWatcher::RemovePod(PodId pod, Cause cause) {
  availability_.RemovePod(pod, cause);
  context_.uncordon_throttle.RemovePod(pod);
  context_.jobs.RemovePod(pod);
}

void ClusterWatcher::AddPod(PodId pod) {
  RemovePod(pod, Cause::kOther);
  context_.uncordon_throttle.AddPod(context_.fleet(), pod);
  const Workloads& workloads = context_.workloads();
  const PodClassification& info = workloads.pod(pod);
  if (info.workload == kNone) return;
  // A replica that becomes available adds to the demand of each of its nodes.
  if (info.healthy && info.gang != kNone && workloads.gang(info.gang).serving) {
    for (const PodId member : workloads.gang(info.gang).pods)
      OnPodsChanged(context_.fleet().pod(member).node);
  }
  const Workload& workload = workloads.workload(info.workload);
  if (workload.suspend) context_.jobs.AddPod(pod, workload.name);
  availability_.AddPod(workloads, pod);
}

}  // namespace hostwave::run
