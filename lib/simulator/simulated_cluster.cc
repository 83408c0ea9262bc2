#include "simulator/simulated_cluster.h"

#include <algorithm>
#include <concepts>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"

namespace hostwave::sim {
namespace {

template <typename T, typename... Types>
concept OneOf = (std::same_as<T, Types> || ...);

std::vector<Change> ListObjects(const Fleet& fleet) {
  std::vector<Change> all = {fleet.facts()};
  const auto add = [&all](const auto& objects) {
    for (const auto* object : objects) all.emplace_back(*object);
  };
  add(fleet.clusters());
  add(fleet.pools());
  add(fleet.reservations());
  add(fleet.volumes());
  add(fleet.resource_slices());
  add(fleet.controllers());
  add(fleet.pdbs());
  for (NodeId id : fleet.nodes().ids()) all.emplace_back(fleet.node(id));
  for (PodId id : fleet.pods()) all.emplace_back(fleet.pod(id));
  return all;
}

}  // namespace

v1::ActionResult MakeResult(v1::ActionResult::Outcome outcome,
                            const std::string& message) {
  v1::ActionResult result;
  result.set_outcome(outcome);
  result.set_message(message);
  return result;
}

SimulatedCluster::SimulatedCluster(Fleet fleet, Rules rules,
                                   const SimulatorOptions& options,
                                   absl::Time start)
    : rules(std::move(rules)),
      options(options),
      fleet_(std::move(fleet)),
      now_(start),
      random_streams_(options.seed) {
  // An Instance's event overrides its node's, so move it into the node.
  for (NodeId id : fleet_.nodes().ids()) {
    const Node node = fleet_.node(id);
    if (fleet_.FindInstance(node.name) == nullptr) continue;
    Store(Removal{"Instance", "", node.name});
    Store(node);
  }
  RebuildWorkloads();
}

void SimulatedCluster::RebuildWorkloads() {
  PeerIndex peers = workloads_ ? workloads_->peers() : PeerIndex();
  workloads_.emplace(fleet_, rules, std::move(peers));
  unlisted_pod_counts_.clear();
  changed_pdbs_.clear();
  for (PdbId id(0); id < workloads_->pdb_count(); ++id) {
    unlisted_pod_counts_.push_back(std::max(
        0, workloads_->GetPdbState(id).healthy - workloads_->CountHealthy(id)));
    UpdatePdbStatus(id);
  }
}

void SimulatedCluster::UpdatePdbStatus(PdbId id) {
  Pdb pdb = workloads_->pdb(id);
  const PdbState state = workloads_->GetPdbState(id);
  const int surplus = std::max(0, CountHealthy(id) - state.desired);
  const Pdb::Status status = {
      .disruptions_allowed = state.failed || state.expected == 0 ? 0 : surplus,
      .current_healthy = CountHealthy(id),
      .desired_healthy = state.desired,
      .expected_pods = state.expected,
      .sync_failed = state.failed};
  if (pdb.status == status) return;
  pdb.status = status;
  workloads_->UpdatePdb(pdb);
  Store(pdb);
  changed_pdbs_.insert(id);
}

void SimulatedCluster::RecountPdbs(absl::Span<const PdbId> pdbs) {
  for (PdbId id : pdbs) {
    if (unlisted_pod_counts_[id] > 0) continue;
    Pdb pdb = workloads_->pdb(id);
    pdb.status.reset();
    workloads_->UpdatePdb(pdb);
    UpdatePdbStatus(id);
  }
}

void SimulatedCluster::AddListener(ClusterListener& listener) {
  listeners_.push_back(&listener);
  for (NodeId id : fleet_.nodes().ids()) listener.OnNode(id, 1);
  for (PodId id : fleet_.pods()) listener.OnPod(id, 1);
}

void SimulatedCluster::Store(const Change& change) {
  fleet_.Apply(change).IgnoreError();  // It fails only for a missing name.
}

void SimulatedCluster::PutPod(const std::string& ns, const std::string& name,
                              const Change& change) {
  std::vector<PdbId> pdbs;
  const auto notify_listeners = [&](PodId id, int sign) {
    pdbs.append_range(workloads_->pod(id).pdbs);
    for (ClusterListener* listener : listeners_) listener->OnPod(id, sign);
  };
  if (const std::optional<PodId> old = fleet_.FindPod(ns, name)) {
    notify_listeners(*old, -1);
    workloads_->RemovePod(*old);
  }
  Store(change);
  if (const std::optional<PodId> id = fleet_.FindPod(ns, name)) {
    workloads_->AddPod(*id);
    notify_listeners(*id, 1);
  }
  for (PdbId id : pdbs) {
    if (workloads_->pdb(id).status->current_healthy != CountHealthy(id))
      UpdatePdbStatus(id);
  }
}

void SimulatedCluster::PutNode(const std::string& name, const Change& change) {
  const auto notify_listeners = [&](int sign) {
    const std::optional<NodeId> id = fleet_.FindNode(name);
    if (!id) return;
    for (ClusterListener* listener : listeners_) listener->OnNode(*id, sign);
  };
  notify_listeners(-1);
  Store(change);
  notify_listeners(1);
}

void SimulatedCluster::Put(Change change) {
  // There is no catch-all, so that a new type of Change is a compile error.
  const Overloaded visitor = {
      [&](const Pod& pod) { PutPod(pod.ns, pod.name, change); },
      [&](const Node& node) { PutNode(node.name, change); },
      [&](const Pdb&) {
        Store(change);
        RebuildWorkloads();
      },
      [&](const Removal& removal) {
        const auto& [kind, ns, name] = removal;
        if (kind == "Pod") return PutPod(ns, name, change);
        if (kind == "Node") return PutNode(name, change);
        Store(change);
        if (kind == "PodDisruptionBudget") RebuildWorkloads();
      },
      [&](const OneOf<Controller, Volume, Event, Cluster, NodePool, Reservation,
                      Instance, ClusterFacts, ResourceSlice> auto&) {
        Store(change);
      }};
  std::visit(visitor, change);
  pending_.changes.push_back(std::move(change));
}

void SimulatedCluster::EditNode(const std::string& name,
                                absl::FunctionRef<void(Node&)> edit) {
  const std::optional<NodeId> id = fleet_.FindNode(name);
  if (!id) return;
  Node node = fleet_.node(*id);
  edit(node);
  Put(std::move(node));
}

void SimulatedCluster::EditPod(PodId id, absl::FunctionRef<void(Pod&)> edit) {
  Pod pod = fleet_.pod(id);
  edit(pod);
  Put(std::move(pod));
}

std::optional<PodId> SimulatedCluster::FindPod(const Pod& pod) const {
  const std::optional<PodId> id = fleet_.FindPod(pod.ns, pod.name);
  return id && fleet_.pod(*id).uid == pod.uid ? id : std::nullopt;
}

void SimulatedCluster::RunAfter(absl::Duration delay,
                                std::function<void()> event) {
  if (delay == absl::InfiniteDuration()) return;
  event_queue_.emplace(std::max(now_, now_ + delay), std::move(event));
}

bool SimulatedCluster::AdvanceClock(absl::Time until) {
  until = std::max(until, now_);
  if (event_queue_.empty() || event_queue_.begin()->first > until) {
    if (until != absl::InfiniteFuture()) now_ = until;
    return false;
  }
  now_ = event_queue_.begin()->first;
  while (!event_queue_.empty() && event_queue_.begin()->first == now_)
    event_queue_.extract(event_queue_.begin()).mapped()();
  return true;
}

Observation SimulatedCluster::TakeObservation(bool resync) {
  Observation observation = std::exchange(pending_, {});
  observation.now = now_;
  observation.resync = resync;
  for (PdbId id : std::exchange(changed_pdbs_, {}))
    observation.changes.emplace_back(workloads_->pdb(id));
  if (resync) observation.changes = ListObjects(fleet_);
  return observation;
}

std::string SimulatedCluster::GenerateId() {
  return absl::StrCat("sim", ++last_id_);
}

}  // namespace hostwave::sim
