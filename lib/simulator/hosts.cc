#include "simulator/hosts.h"

#include <algorithm>
#include <utility>

#include "base/times.h"
#include "workload/hardware_units.h"
#include "workload/host_state.h"

namespace hostwave::sim {
namespace {

using run::FindNode;

// From the trigger label until GKE reacts, from Ready until the accelerators
// register, and from then until GKE removes its taints.
constexpr absl::Duration kStageDelay = absl::Seconds(30);

bool CanTrigger(const Node& node) {
  return node.pending() && node.maintenance->can_reschedule;
}

}  // namespace

Hosts::Hosts(SimulatedCluster& cluster, Pods& pods, Auditor& auditor)
    : cluster_(cluster), pods_(pods), auditor_(auditor) {
  for (const ResourceSlice* slice : fleet_.resource_slices())
    hosts_[slice->node].slices.push_back(*slice);
  for (NodeId id : fleet_.SortedByName(fleet_.nodes()))
    ScheduleMaintenance(std::string(fleet_.node(id).name));
}

void Hosts::ScheduleMaintenance(const std::string& name) {
  const Node& node = *FindNode(fleet_, name);
  if (hosts_[name].stage != Stage::kUp) return;
  if (node.maintenance_active ||
      (node.maintenance && node.maintenance->ongoing && !node.ready))
    return BeginMaintenance(name);
  if (!node.pending()) return;
  if (node.maintenance_requested && CanTrigger(node))
    return RequestMaintenance(name);
  cluster_.RunAfter(node.maintenance->start - cluster_.now(), [this, name] {
    const Node* current = FindNode(fleet_, name);
    if (current != nullptr && current->pending() &&
        current->maintenance->start <= cluster_.now() &&
        hosts_[name].stage == Stage::kUp)
      BeginMaintenance(name);
  });
}

v1::ActionResult Hosts::CordonNode(const std::string& name,
                                   const std::string& run) {
  const Node* node = FindNode(fleet_, name);
  if (node == nullptr) return MakeResult(Outcome::REFUSED, "no such node");
  if (node->held_by.empty()) {
    hosts_[name].was_cordoned = node->cordoned;
  } else if (node->held_by != run) {
    return MakeResult(Outcome::REFUSED, "held by run " + node->held_by);
  }
  auditor_.BeginDisruption(*node);
  cluster_.EditNode(name, [&](Node& updated) {
    updated.cordoned = true;
    updated.held_by = run;
  });
  pods_.StartHandshakes(name);
  return MakeResult(Outcome::DONE);
}

void Hosts::ReleaseNode(const std::string& name, const std::string& run) {
  const Host& host = hosts_[name];
  cluster_.EditNode(name, [&](Node& node) {
    if (node.awaited_by == run) node.awaited_by.clear();
    if (node.held_by != run) return;
    node.held_by.clear();
    node.cordoned = host.was_cordoned;
    if (!host.triggered || host.stage == Stage::kUp) {
      auditor_.EndDisruption(node);
    } else if (host.stage != Stage::kDown) {
      auditor_.AddViolation("released ", name, " before its maintenance ended");
    }
  });
}

void Hosts::AuditTrigger(const Node& node, bool by_sub_block) {
  const auto report = [&](const auto&... problem) {
    auditor_.AddViolation("triggered ", node.name, " ", problem...);
  };
  if (hosts_[node.name].triggered) {
    report("twice");
  } else if (!by_sub_block && !CanTrigger(node)) {
    report("with no event that could be started");
  }
  if (!by_sub_block && IsGrouped(fleet_, node))
    report("separately from its sub-block");
  if (!node.cordoned) report("without a cordon");
  if (node.ready && !pods_.ListPodsToDrain(node.name).empty())
    report("with pods on it");
  if (audited_nodes_.contains(node.name)) return;
  for (NodeId id :
       FindHardwareUnit(fleet_, cluster_.rules, *fleet_.FindNode(node.name))) {
    const Node& peer = fleet_.node(id);
    audited_nodes_.insert(peer.name);
    if (!peer.cordoned && peer.name != node.name)
      return report("while ", peer.name, " of its unit was in service");
  }
}

v1::ActionResult Hosts::TriggerMaintenance(
    const v1::StartMaintenance& request) {
  std::vector<std::string> names(std::from_range, request.nodes());
  const auto is_missing = [&](auto& name) { return !fleet_.FindNode(name); };
  if (names.empty() || std::ranges::any_of(names, is_missing))
    return MakeResult(Outcome::REFUSED, "no such node");
  const bool by_sub_block = !request.sub_block().empty();
  if (by_sub_block) {
    const auto* sub_block = FindSubBlock(fleet_, *FindNode(fleet_, names[0]));
    if (sub_block == nullptr)
      return MakeResult(Outcome::REFUSED, "no such sub-block");
    names.clear();
    for (NodeId id : fleet_.NodesInSubBlock(sub_block->id))
      names.push_back(fleet_.node(id).name);
    std::ranges::sort(names);
    if (sub_block->hosts_in_use > std::ssize(names)) {
      auditor_.AddViolation("triggered sub-block ", sub_block->name,
                            ", which contains VMs outside the cluster");
    }
  }
  for (const std::string& name : names) {
    const Node& node = *FindNode(fleet_, name);
    AuditTrigger(node, by_sub_block);
    Host& host = hosts_[name];
    if (host.stage != Stage::kUp || !(by_sub_block || CanTrigger(node)))
      continue;
    host.triggered = true;
    auditor_.BeginDisruption(node);
    if (!by_sub_block) {
      cluster_.EditNode(
          name, [](Node& updated) { updated.maintenance_requested = true; });
    }
    RequestMaintenance(name);
  }
  return MakeResult(Outcome::DONE);
}

void Hosts::WithdrawMaintenance(const std::string& name) {
  Host& host = hosts_[name];
  cluster_.EditNode(name, [&](Node& node) {
    if (std::exchange(node.maintenance_requested, false) &&
        host.stage == Stage::kRequested) {
      host.stage = Stage::kUp;
      host.triggered = false;
    }
  });
}

void Hosts::RunAfter(const std::string& name, absl::Duration delay,
                     std::function<void()> event) {
  const Host& host = hosts_[name];
  cluster_.RunAfter(
      delay, [&host, generation = host.generation, event = std::move(event)] {
        if (host.generation == generation) event();
      });
}

void Hosts::RemoveHost(const std::string& name) {
  Host& host = hosts_[name];
  for (const ResourceSlice& slice : host.slices)
    cluster_.Put(Removal{"ResourceSlice", "", slice.name});
  host = {.generation = host.generation + 1};
  std::erase(dead_hosts_, name);
}

void Hosts::RequestMaintenance(const std::string& name) {
  hosts_[name].stage = Stage::kRequested;
  RunAfter(name, kStageDelay, [this, name] {
    if (hosts_[name].stage == Stage::kRequested && fleet_.FindNode(name))
      BeginMaintenance(name);
  });
}

void Hosts::BeginMaintenance(const std::string& name) {
  const SimulatorOptions& options = cluster_.options;
  Host& host = hosts_[name];
  host.stage = Stage::kShutdownPending;
  host.maintenance_start = cluster_.now();
  absl::Duration longest;
  cluster_.EditNode(name, [&](Node& node) {
    host.allocatable = node.allocatable;
    host.extended_resources = node.extended_resources;
    if (!node.ready) {
      host.allocatable.gpus = node.capacity.gpus;
      host.allocatable.tpus = node.capacity.tpus;
    }
    longest = options.longest_outage.value_or(
        cluster_.rules.GetMaintenanceTime(node) +
        FromProto(cluster_.durations().margin()) - absl::Minutes(5));
    node.maintenance_active = true;
    if (options.label_vanishes_early) node.maintenance_requested = false;
    if (!node.maintenance) node.maintenance.emplace();
    node.maintenance->ongoing = true;
    node.maintenance->can_reschedule = false;
  });
  using enum RandomSource;
  const absl::Duration shortest = std::min(options.shortest_outage, longest);
  const double fraction =
      cluster_.GetStream(kOutageDuration, name).DrawFraction();
  absl::Duration outage =
      absl::Floor(shortest + (longest - shortest) * fraction, absl::Minutes(1));
  const Faults& faults = options.faults;
  if (cluster_.GetStream(kSlowHost, name).DrawBernoulli(faults.slow_host))
    outage *= 3;
  RandomStream& delays = cluster_.GetStream(kShutdownDelay, name);
  const absl::Duration shutdown_delay =
      std::min(absl::Minutes(12 + delays.DrawBelow(30)), outage / 2);
  RunAfter(name, shutdown_delay, [this, name] { StopHost(name); });
  if (cluster_.GetStream(kDeadHost, name).DrawBernoulli(faults.dead_host))
    return dead_hosts_.push_back(name);
  RunAfter(name, std::max(shutdown_delay, outage - kStageDelay),
           [this, name] { StartHost(name); });
}

void Hosts::StopHost(const std::string& name) {
  Host& host = hosts_[name];
  host.stage = Stage::kDown;
  cluster_.EditNode(name, [&](Node& node) {
    node.ready = false;
    node.ready_changed = cluster_.now();
    node.allocatable.gpus = node.allocatable.tpus = 0;
    node.extended_resources.clear();
  });
  for (const ResourceSlice& slice : host.slices)
    cluster_.Put(Removal{"ResourceSlice", "", slice.name});
  const Node* node = FindNode(fleet_, name);
  const auto kill_pods = [&] { pods_.KillPods(name); };
  // Pods bound after an external uncordon are not attributed to the driver.
  if (host.triggered && node && (node->cordoned || node->held_by.empty())) {
    auditor_.AttributeToDriver(kill_pods, name);
  } else if (!pods_.ListPodsToDrain(name).empty()) {
    auditor_.AttributeToExternalCause(kill_pods, host.maintenance_start);
  }
}

void Hosts::StartHost(const std::string& name) {
  hosts_[name].stage = Stage::kStarting;
  cluster_.EditNode(name, [&](Node& node) {
    node.ready = true;
    node.ready_changed = cluster_.now();
    node.boot_id = cluster_.GenerateId();
  });
  RunAfter(name, kStageDelay, [this, name] {
    const Host& host = hosts_[name];
    cluster_.EditNode(name, [&](Node& node) {
      node.allocatable = host.allocatable;
      node.extended_resources = host.extended_resources;
    });
    for (const ResourceSlice& slice : host.slices) cluster_.Put(slice);
  });
  RunAfter(name, 2 * kStageDelay, [this, name] {
    hosts_[name].stage = Stage::kUp;
    cluster_.EditNode(name, [&](Node& node) {
      node.maintenance.reset();
      node.maintenance_active = node.maintenance_requested = false;
      node.faulty = false;
      if (node.held_by.empty()) auditor_.EndDisruption(node);
    });
  });
}

void Hosts::DrainExternally(const std::string& name, absl::Duration duration) {
  if (FindNode(fleet_, name)->cordoned) return;
  cluster_.EditNode(name, [](Node& node) { node.cordoned = true; });
  auditor_.AttributeToExternalCause(
      [&] { pods_.DrainNode(name, /*force=*/false); }, cluster_.now());
  RunAfter(name, duration, [this, name] {
    hosts_[name].was_cordoned = false;
    cluster_.EditNode(name, [](Node& node) { node.cordoned = false; });
  });
}

void Hosts::CancelMaintenance(const std::string& name) {
  Host& host = hosts_[name];
  if (host.stage > Stage::kRequested) return;
  host.stage = Stage::kUp;
  cluster_.EditNode(name, [](Node& node) { node.maintenance.reset(); });
}

void Hosts::RecoverDeadHosts() {
  // One hour exceeds every shutdown delay, so StopHost runs first.
  for (const std::string& name : std::exchange(dead_hosts_, {}))
    RunAfter(name, absl::Hours(1), [this, name] { StartHost(name); });
}

}  // namespace hostwave::sim
