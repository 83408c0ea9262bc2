#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/times.h"
#include "verifier/checks.h"

namespace hostwave::verifier {
namespace {

// "1.33.5-gke.200" is {1, 33, 5, 200}; an alias is shorter, or empty.
using Version = std::vector<int64_t>;

Version ParseVersion(absl::string_view text) {
  Version version;
  for (const absl::string_view part :
       absl::StrSplit(absl::StripPrefix(text, "v"), absl::ByAnyChar(".-"))) {
    if (int value = 0; absl::SimpleAtoi(part, &value)) version.push_back(value);
  }
  return version;
}

// Positive if `a` is newer than `b`, and 0 if one is a prefix of the other.
int64_t CompareVersions(absl::string_view a, absl::string_view b) {
  const Version left = ParseVersion(a), right = ParseVersion(b);
  const auto [x, y] = std::ranges::mismatch(left, right);
  return x == left.end() || y == right.end() ? 0 : *x - *y;
}

int64_t GetSurgeWidth(const v1::Upgrade& upgrade) {
  return int64_t{upgrade.max_unavailable()} + upgrade.max_surge();
}

// Why a pool may not be upgraded to `version`, as the predicate of a sentence.
std::optional<absl::string_view> FindVersionError(
    const VerificationInput& input, const std::string& version) {
  if (version.empty() || version == "auto") return "names no version";
  const auto matches = [&](const std::string& other) {
    return CompareVersions(version, other) == 0;
  };
  if (input.policy.upgrade_to().empty() || !matches(input.policy.upgrade_to()))
    return "is to a version that does not match upgrade_to";
  const Cluster* cluster = input.fleet.cluster();
  if (cluster == nullptr) return std::nullopt;
  if (CompareVersions(version, cluster->master_version) > 0 ||
      CompareVersions(version, cluster->emulated_version) > 0)
    return "is to a version newer than the control plane";
  const Version target = ParseVersion(version);
  const Version master = ParseVersion(cluster->master_version);
  if (target.size() > 1 && master.size() > 1 && target[1] + 2 < master[1])
    return "leaves it more than two minor versions behind the control plane";
  if (!cluster->valid_node_versions.empty() &&
      std::ranges::none_of(cluster->valid_node_versions, matches))
    return "is to a version that GKE does not offer";
  return std::nullopt;
}

// Why the method or the surge settings of `upgrade` are unsafe, likewise.
std::optional<absl::string_view> FindMethodError(const VerificationInput& input,
                                                 const v1::Upgrade& upgrade,
                                                 const Task& task) {
  const Fleet& fleet = input.fleet;
  const NodePool* pool = fleet.FindPool(upgrade.pool());
  const int64_t width = GetSurgeWidth(upgrade);
  const bool reserved =
      pool ? !pool->reservation.empty()
           : std::ranges::all_of(task.nodes, [&](NodeId node) {
               return !fleet.node(node).hardware.reservation.empty();
             });
  if (pool != nullptr && pool->has_error) return "is of a pool in ERROR";
  if (upgrade.keeps_settings()) {
    if (pool == nullptr || upgrade.method() != v1::Upgrade::SURGE ||
        upgrade.max_unavailable() != pool->max_unavailable ||
        upgrade.max_surge() < pool->max_surge || width <= 0)
      return "keeps settings that the pool does not have";
    return std::nullopt;
  }
  if (pool != nullptr && pool->autopilot_managed)
    return "changes or deletes an Autopilot-managed pool";
  const bool in_service = task.outage_index == kNone;
  if (upgrade.method() == v1::Upgrade::RECREATE) {
    if (in_service) return "re-creates a pool that is in service";
    if (!reserved) return "re-creates a pool with no specific reservation";
    for (const NodeId node : task.nodes) {
      const Reservation* reservation = fleet.ReservationOf(fleet.node(node));
      if (reservation != nullptr && reservation->end < task.end)
        return "re-creates a pool whose reservation ends first";
    }
    return std::nullopt;
  }
  if (upgrade.method() == v1::Upgrade::PER_NODE) {
    if (in_service) return "names nodes that are not drained";
    if (!input.policy.per_node_upgrade())
      return "is per node, but the policy lacks per_node_upgrade";
  } else if (upgrade.method() != v1::Upgrade::SURGE) {
    return "has no method";
  }
  if (upgrade.max_unavailable() < 0 || upgrade.max_surge() < 0 || width == 0)
    return "takes no node at a time";
  if (width > input.policy.surge_limit())
    return "takes more nodes at a time than the surge limit";
  if (!reserved && upgrade.max_unavailable() > 0)
    return "releases unreserved VMs, which may not be available again";
  return std::nullopt;
}

absl::Duration ComputeMinDuration(const VerificationInput& input,
                                  const v1::Upgrade& upgrade,
                                  const Task& task) {
  const v1::Durations& durations = input.policy.durations();
  if (upgrade.method() == v1::Upgrade::RECREATE)
    return FromProto(durations.recreate());
  const absl::Duration round = FromProto(durations.upgrade_round());
  if (task.outage_index != kNone) return round;
  const int64_t old_count = std::ranges::count_if(task.nodes, [&](NodeId node) {
    return NeedsUpgrade(input.fleet.node(node), upgrade);
  });
  const bool is_slice = input.fleet.node(task.nodes[0]).hardware.multi_host_tpu;
  const int64_t width = is_slice ? old_count : GetSurgeWidth(upgrade);
  return (old_count + width - 1) / std::max<int64_t>(width, 1) * round;
}

void CheckUpgradeTask(const CheckContext& context, const v1::Upgrade& upgrade,
                      const Task& task) {
  if (task.nodes.empty()) return;
  const std::string& pool = upgrade.pool();
  const auto report = [&](Violation::Kind kind, absl::string_view error) {
    context.violations.Add(kind, {}, "the upgrade of pool ", pool, " ", error);
  };
  if (task.source->pool() != pool ||
      (upgrade.method() != v1::Upgrade::PER_NODE &&
       task.nodes.size() != context.fleet.NodesInPool(pool).size()) ||
      std::ranges::any_of(task.nodes, [&](NodeId node) {
        return context.fleet.node(node).hardware.pool != pool;
      }))
    report(Violation::UNSAFE_UPGRADE, "does not hold exactly the pool's nodes");
  if (const auto error = FindVersionError(context.input, upgrade.to_version()))
    report(Violation::UNSAFE_UPGRADE, *error);
  if (const auto error = FindMethodError(context.input, upgrade, task))
    report(Violation::UNSAFE_UPGRADE, *error);
  if (task.end - task.start < ComputeMinDuration(context.input, upgrade, task))
    report(Violation::TOO_SHORT, "has less time than the policy gives it");
  const auto is_unmaintained = [&](NodeId node) {
    const Task* maintenance = context.plan.FindMaintenance(node);
    return maintenance ? maintenance->end > task.start
                       : context.input.NeedsMaintenance(node);
  };
  context.violations.AddIfAny(
      Violation::WRONG_ORDER, FilterNodes(task.nodes, is_unmaintained), "pool ",
      pool, " is upgraded before its maintenance is over");
}

// Each node that needs `upgrade` must be in exactly one task, others in none.
void CheckPerNodeUpgrade(const CheckContext& context,
                         const v1::Upgrade& upgrade) {
  const std::string& pool = upgrade.pool();
  absl::flat_hash_map<NodeId, int> task_counts;
  for (const Task& task : context.plan.tasks) {
    if (!task.is(v1::Task::UPGRADE) || task.source->pool() != pool) continue;
    CheckUpgradeTask(context, upgrade, task);
    for (const NodeId node : task.nodes) ++task_counts[node];
  }
  const auto is_miscounted = [&](NodeId id) {
    return task_counts[id] !=
           int{NeedsUpgrade(context.fleet.node(id), upgrade)};
  };
  context.violations.AddIfAny(
      Violation::UNSAFE_UPGRADE,
      FilterNodes(context.fleet.NodesInPool(pool), is_miscounted),
      "the upgrade of pool ", pool, " does not name each old node once");
}

// Whether `node` has the policy's `upgrade_to` version, or a later one.
bool IsUpToDate(const VerificationInput& input, const Node& node) {
  const NodePool* pool = input.fleet.FindPool(node.hardware.pool);
  absl::string_view target = input.policy.upgrade_to();
  if (target == "auto" && pool != nullptr) target = pool->upgrade_target;
  return CompareVersions(node.version, target) >= 0;
}

void CheckUpgradeCoverage(
    const CheckContext& context,
    const absl::flat_hash_set<absl::string_view>& upgraded_pools) {
  NodeSet refused = context.plan.blocked;
  for (const auto& [reason, id] : context.plan.left_out) {
    const Node& node = context.fleet.node(id);
    if ((reason == v1::ALREADY_UPGRADED && IsUpToDate(context.input, node)) ||
        (reason == v1::SHORT_LIVED &&
         node.hardware.provisioning == Provisioning::kFlexStart))
      refused.Insert(id);
  }
  const auto is_missing = [&](NodeId node) {
    return !upgraded_pools.contains(context.fleet.node(node).hardware.pool);
  };
  context.violations.AddIfAny(
      Violation::NODE_MISSING,
      FilterNodes((context.input.selected - refused).ids(), is_missing),
      "the upgrade is neither planned nor refused");
}

}  // namespace

bool NeedsUpgrade(const Node& node, const v1::Upgrade& upgrade) {
  return !std::ranges::starts_with(ParseVersion(node.version),
                                   ParseVersion(upgrade.to_version()));
}

void CheckUpgrades(const CheckContext& context) {
  ViolationCollector& violations = context.violations;
  absl::flat_hash_set<absl::string_view> upgraded_pools, per_node_pools;
  for (const v1::Upgrade& upgrade : context.plan.source.upgrades()) {
    const Task* task = context.plan.FindTask(upgrade.task());
    const std::string pool = "pool " + upgrade.pool();
    if (task == nullptr || !task->is(v1::Task::UPGRADE)) {
      violations.Add(Violation::MALFORMED, {}, "the upgrade of ", pool,
                     " has no task");
    } else if (!upgraded_pools.insert(upgrade.pool()).second) {
      violations.Add(Violation::NODE_TWICE, {}, pool, " is upgraded twice");
    } else if (!context.input.selected_pools.contains(upgrade.pool())) {
      violations.Add(Violation::NODE_FORBIDDEN, {}, pool,
                     " is upgraded, but is not selected");
    } else if (upgrade.method() == v1::Upgrade::PER_NODE) {
      per_node_pools.insert(upgrade.pool());
      CheckPerNodeUpgrade(context, upgrade);
    } else {
      CheckUpgradeTask(context, upgrade, *task);
    }
  }
  for (const Task& task : context.plan.tasks) {
    if (task.is(v1::Task::UPGRADE) && task.upgrade == nullptr &&
        !per_node_pools.contains(task.source->pool())) {
      violations.Add(Violation::MALFORMED, {}, task.name(),
                     " has no entry in `upgrades`");
    }
  }
  if (!context.policy.upgrade_to().empty())
    CheckUpgradeCoverage(context, upgraded_pools);
}

}  // namespace hostwave::verifier
