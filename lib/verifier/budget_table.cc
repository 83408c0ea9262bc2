#include "verifier/budget_table.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace hostwave::verifier {

// The replicas under each floor and each default budget.
struct BudgetTable::ReplicaGroups {
  struct Group {
    std::vector<TargetId> available;
    int replica_count = 0;
    int exempt_count = 0;  // Exempt from a default budget by a PDB or a floor.
  };
  // The floor's index in the policy, the namespace and the group's name.
  using FloorKey = std::tuple<int, std::string, std::string>;
  // A WorkloadId, or the bitwise complement of an ApplicationId.
  using DefaultKey = int;

  absl::flat_hash_map<FloorKey, Group> floors;
  absl::flat_hash_map<DefaultKey, Group> defaults;
  // The available replicas of each default budget, by hardware unit.
  absl::flat_hash_map<std::pair<DefaultKey, NodeId>, int> unit_counts;
};

BudgetTable::BudgetTable(const VerificationInput& input,
                         const ResolvedPlan& plan)
    : input_(input), demands_(first_gang_ + workloads_.gang_count()) {
  AddCaps();
  AddBatchSizes(plan);
  AddPodBudgets();
}

TargetId BudgetTable::GetTarget(PodId pod) const {
  const GangId gang = workloads_.pod(pod).gang;
  return gang == kNone ? first_pod_ + pod : first_gang_ + gang;
}

absl::flat_hash_map<int, int> BudgetTable::SumDemands(
    std::vector<TargetId> targets) const {
  std::ranges::sort(targets);
  targets.erase(std::ranges::unique(targets).begin(), targets.end());
  absl::flat_hash_map<int, int> totals;
  for (const TargetId target : targets) {
    for (const auto [id, amount] : demands_[target]) totals[id] += amount;
  }
  return totals;
}

int BudgetTable::AddBudget(std::string name, const char* unit, int allowance) {
  budgets_.push_back({std::move(name), unit, allowance});
  return static_cast<int>(budgets_.size()) - 1;
}

void BudgetTable::AddMember(int budget_id, TargetId target, bool available) {
  auto& demands = demands_[target];
  if (!available) {
    --budgets_[budget_id].allowance;
  } else if (demands.empty() || demands.back().budget_id != budget_id) {
    demands.push_back({budget_id, 1});
  } else {
    ++demands.back().amount;
  }
}

void BudgetTable::AddNodeBudget(std::string name, int limit,
                                absl::Span<const NodeId> nodes) {
  const int id = AddBudget(std::move(name), "node", limit);
  for (const NodeId node : nodes) AddMember(id, node, !input_.IsDown(node));
}

void BudgetTable::AddCaps() {
  for (int index = 0; index < input_.policy.caps_size(); ++index) {
    const v1::Cap& cap = input_.policy.caps(index);
    absl::flat_hash_map<std::string, std::vector<NodeId>> groups;
    for (const NodeId node : fleet_.nodes().ids()) {
      if (auto group = input_.rules.FindCapGroup(index, fleet_.node(node)))
        groups[*group].push_back(node);
    }
    for (const auto& [group, nodes] : groups) {
      int limit = static_cast<int>(std::ssize(nodes) * cap.max_percent() / 100);
      limit = cap.max_percent() > 0 ? std::max(limit, 1) : cap.max_nodes();
      AddNodeBudget("the cap on " + group, limit, nodes);
    }
  }
}

void BudgetTable::AddBatchSizes(const ResolvedPlan& plan) {
  const std::vector<NodeId> all = fleet_.nodes().ids();
  if (const int limit = input_.policy.batch_size(); limit > 0) {
    absl::flat_hash_set<absl::string_view> pools;
    for (const NodeId id : (plan.blocked & input_.selected).ids()) {
      if (input_.NeedsMaintenance(id))
        pools.insert(fleet_.node(id).hardware.pool);
    }
    for (const Task& task : plan.tasks) {
      for (NodeId id : task.nodes) pools.insert(fleet_.node(id).hardware.pool);
    }
    AddNodeBudget("the batch size", limit, FilterNodes(all, [&](NodeId node) {
                    return pools.contains(fleet_.node(node).hardware.pool);
                  }));
  }
  if (const int limit = input_.policy.unknown_batch_size(); limit > 0) {
    AddNodeBudget("the limit on nodes with no pod data", limit,
                  FilterNodes(all, [&](NodeId id) {
                    return input_.NeedsBatchLimit(id);
                  }));
  }
}

void BudgetTable::AddPodBudgets() {
  std::vector<int> pdb_budget_ids(workloads_.pdb_count(), kNone);
  for (PdbId id(0); id < workloads_.pdb_count(); ++id) {
    const Pdb& pdb = workloads_.pdb(id);
    if (input_.rules.IsOverridden(pdb) || input_.rules.IsHandshake(pdb))
      continue;
    pdb_budget_ids[id] = AddBudget("PDB " + QualifyName(pdb), "pod",
                                   workloads_.GetPdbState(id).allowed);
  }
  const auto is_healthy = [&](PodId id) { return workloads_.pod(id).healthy; };
  const auto is_on_down_node = [&](PodId id) {
    const std::optional<NodeId> node = fleet_.NodeOf(id);
    return node && input_.IsDown(*node) && !workloads_.pod(id).terminating;
  };
  ReplicaGroups groups;
  const auto add_replica = [&](absl::Span<const PodId> pods, bool serving,
                               int size) {
    const bool complete = (!serving || std::ssize(pods) >= size) &&
                          std::ranges::all_of(pods, is_healthy);
    // If so, even its healthy pods count as unavailable.
    const bool down =
        (serving && !complete) || std::ranges::any_of(pods, is_on_down_node);
    for (const PodId pod : pods) {
      if (!is_healthy(pod)) continue;  // `allowed` already accounts for it.
      for (const PdbId pdb : workloads_.pod(pod).pdbs) {
        if (pdb_budget_ids[pdb] != kNone)
          AddMember(pdb_budget_ids[pdb], GetTarget(pod), !down);
      }
    }
    GroupReplica(pods, complete && !down, groups);
  };
  for (const PodId pod : fleet_.pods()) {
    const PodClassification& pod_class = workloads_.pod(pod);
    if (pod_class.kind != PodKind::kIgnored && pod_class.gang == kNone)
      add_replica({&pod, 1}, /*serving=*/false, /*size=*/1);
  }
  for (GangId id(0); id < workloads_.gang_count(); ++id) {
    const Gang& gang = workloads_.gang(id);
    const std::vector<PodId> pods(std::from_range, gang.pods);
    if (!pods.empty()) add_replica(pods, gang.serving, gang.size);
  }
  AddReplicaBudgets(groups);
}

void BudgetTable::GroupReplica(absl::Span<const PodId> pods, bool available,
                               ReplicaGroups& groups) const {
  using DefaultKey = ReplicaGroups::DefaultKey;
  absl::flat_hash_set<ReplicaGroups::FloorKey> floors;
  absl::flat_hash_set<DefaultKey> defaults;
  absl::flat_hash_set<std::pair<DefaultKey, NodeId>> units;
  bool has_pdb = false;
  for (const PodId id : pods) {
    const Pod& pod = fleet_.pod(id);
    const PodClassification& pod_class = workloads_.pod(id);
    has_pdb |= std::ranges::any_of(pod_class.pdbs, [&](PdbId pdb) {
      return !pod_class.awaits_handshake ||
             !input_.rules.IsHandshake(workloads_.pdb(pdb));
    });
    if (pod_class.terminating) continue;
    for (int floor = 0; floor < input_.policy.floors_size(); ++floor) {
      if (auto group = input_.rules.FindFloorGroup(floor, pod))
        floors.emplace(floor, pod.ns, *std::move(group));
    }
    if (!pod_class.replica) continue;
    const auto add_default = [&](DefaultKey key) {
      defaults.insert(key);
      if (const auto node = fleet_.NodeOf(id); node && !has_pdb)
        units.emplace(key, input_.GetUnitId(*node));
    };
    add_default(pod_class.workload);
    for (const ApplicationId app : pod_class.applications) add_default(~app);
  }
  const auto add_to = [&](ReplicaGroups::Group& group) {
    ++group.replica_count;
    if (available) group.available.push_back(GetTarget(pods.front()));
  };
  for (const auto& key : floors) add_to(groups.floors[key]);
  if (has_pdb || !floors.empty()) {
    for (const DefaultKey key : defaults) ++groups.defaults[key].exempt_count;
    return;
  }
  for (const DefaultKey key : defaults) add_to(groups.defaults[key]);
  for (const auto& unit : units) groups.unit_counts[unit] += available ? 1 : 0;
}

void BudgetTable::AddReplicaBudgets(const ReplicaGroups& groups) {
  const auto add = [&](std::string name, const std::vector<TargetId>& available,
                       int64_t minimum) {
    const int id = AddBudget(std::move(name), "replica",
                             static_cast<int>(std::ssize(available) - minimum));
    for (const TargetId target : available) AddMember(id, target, true);
  };
  for (const auto& [key, group] : groups.floors) {
    const auto& [index, ns, name] = key;
    const v1::Floor& floor = input_.policy.floors(index);
    const int64_t percent_minimum =
        (int64_t{group.replica_count} * floor.keep_percent() + 99) / 100;
    add(absl::StrCat("the floor on ", name, " in ", ns), group.available,
        std::max<int64_t>(floor.keep(), percent_minimum));
  }
  absl::flat_hash_map<ReplicaGroups::DefaultKey, int> max_per_unit;
  for (const auto& [key, count] : groups.unit_counts)
    max_per_unit[key.first] = std::max(max_per_unit[key.first], count);
  for (const auto& [key, group] : groups.defaults) {
    const bool is_workload = key >= 0;
    const std::optional<int> declared =
        is_workload ? workloads_.GetDesiredReplicas(WorkloadId(key))
                    : std::nullopt;
    const int desired = declared ? std::max(*declared - group.exempt_count, 0)
                                 : group.replica_count;
    const std::string name = FormatDefaultBudgetName(
        is_workload ? workloads_.workload(WorkloadId(key)).name
                    : workloads_.application_name(ApplicationId(~key)));
    const int default_limit = std::max(desired / 4, 1);
    // The plan must declare a widening, and one hardware unit must need it.
    const int limit = std::max(
        default_limit,
        std::min(input_.rules.GetWidenedLimit(name), max_per_unit[key]));
    add("the " + name, group.available, desired - limit);
    budgets_.back().widening = limit - default_limit;
  }
}

}  // namespace hostwave::verifier
