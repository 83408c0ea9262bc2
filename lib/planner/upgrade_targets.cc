#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/strings/str_cat.h"
#include "base/version.h"
#include "disruption/refusals.h"
#include "model/gke_labels.h"
#include "planner/planning_input.h"
#include "planner/stages.h"
#include "planner/unit.h"
#include "planner/upgrades.h"
#include "workload/hardware_units.h"

namespace hostwave {
namespace {

// GKE lets nodes lag their control plane by this many minor versions.
constexpr int kMaxMinorVersionSkew = 2;

struct UpgradeProblem {
  v1::Reason reason;
  std::string message;
  std::string fix;
};

std::string FindOldestVersion(const Fleet& fleet, const PoolUpgrade& upgrade) {
  std::string oldest;
  for (const NodeId node : upgrade.nodes) {
    const std::string& version = fleet.node(node).version;
    if (oldest.empty() || (version != oldest && !version.empty() &&
                           Version::Parse(version) < Version::Parse(oldest))) {
      oldest = version;
    }
  }
  return oldest;
}

// Resolves `to_version` to one full version, if GKE's version list is known.
std::optional<UpgradeProblem> ResolveTarget(const Fleet& fleet,
                                            v1::Upgrade& settings) {
  if (settings.to_version() == "auto") {
    const NodePool* pool = fleet.FindPool(settings.pool());
    if (pool == nullptr) {
      return UpgradeProblem{v1::NEEDS_GOOGLE_API,
                            "has no description from GKE in the input, so its "
                            "recommended version is not known",
                            "take a snapshot with Google credentials, or set "
                            "upgrade_to to a version"};
    }
    if (!Version::Parse(pool->upgrade_target)) {
      return UpgradeProblem{v1::NO_UPGRADE_TARGET,
                            "has no recommended version in the input",
                            "set upgrade_to to a version"};
    }
    settings.set_to_version(pool->upgrade_target);
    return std::nullopt;
  }
  const Cluster* cluster = fleet.cluster();
  if (cluster == nullptr || cluster->valid_node_versions.empty()) {
    return std::nullopt;
  }
  const Version target = *Version::Parse(settings.to_version());
  const std::optional<Version> master = Version::Parse(cluster->master_version);
  std::optional<Version> best;
  for (const std::string& text : cluster->valid_node_versions) {
    const std::optional<Version> offered = Version::Parse(text);
    if (!offered || !target.Covers(*offered)) continue;
    // The newest that the control plane allows, or else the oldest.
    const bool best_too_new = master && best > master;
    if (!best ||
        (best_too_new ? offered < best
                      : offered > best && !(master && offered > master))) {
      best = offered;
      settings.set_to_version(text);
    }
  }
  if (best) return std::nullopt;
  return UpgradeProblem{
      v1::NO_UPGRADE_TARGET,
      absl::StrCat("cannot go to ", settings.to_version(),
                   ", which GKE does not offer"),
      "set upgrade_to to auto, or to a version that gcloud container "
      "get-server-config lists"};
}

std::optional<UpgradeProblem> CheckSkew(const Fleet& fleet,
                                        const v1::Upgrade& settings) {
  const Version target = *Version::Parse(settings.to_version());
  const auto make_problem = [&](absl::string_view why, absl::string_view fix) {
    return UpgradeProblem{v1::VERSION_SKEW,
                          absl::StrCat("cannot go to ", settings.to_version(),
                                       ", which is ", why),
                          std::string(fix)};
  };
  const std::optional<Version> from = Version::Parse(settings.from_version());
  if (from && target < *from && !target.Covers(*from)) {
    return make_problem(
        absl::StrCat("older than its nodes' ", settings.from_version()),
        "name a newer version");
  }
  const Cluster* cluster = fleet.cluster();
  if (cluster == nullptr) return std::nullopt;
  const std::optional<Version> master = Version::Parse(cluster->master_version);
  const std::optional<Version> emulated =
      Version::Parse(cluster->emulated_version);
  if (master && target > *master && !master->Covers(target)) {
    return make_problem(absl::StrCat("newer than the control plane's ",
                                     cluster->master_version),
                        "upgrade the control plane first");
  }
  if (emulated && target.minor_part > emulated->minor_part) {
    return make_problem(
        absl::StrCat("past the emulated version ", cluster->emulated_version),
        "complete the control plane's upgrade first");
  }
  if (master && target.minor_part < master->minor_part - kMaxMinorVersionSkew) {
    return make_problem(
        absl::StrCat("over two minor versions behind the control plane's ",
                     cluster->master_version),
        "name a newer version");
  }
  return std::nullopt;
}

// GKE refuses to change the upgrade settings of an Autopilot-managed pool, so
// the plan keeps them.
std::optional<UpgradeProblem> KeepAutopilotSettings(const Fleet& fleet,
                                                    PoolUpgrade& upgrade) {
  const NodePool* pool = fleet.FindPool(upgrade.settings.pool());
  if (!(pool != nullptr && pool->autopilot_managed) &&
      fleet.node(upgrade.nodes[0]).labels.Get(gke_labels::kAutopilotManaged) !=
          "true") {
    return std::nullopt;
  }
  if (pool == nullptr) {
    return UpgradeProblem{
        v1::NEEDS_GOOGLE_API,
        "is Autopilot-managed, and the input lacks its upgrade "
        "settings, which cannot be changed",
        "take a snapshot with Google credentials"};
  }
  if (!pool->upgrade_strategy.empty() && pool->upgrade_strategy != "SURGE") {
    return UpgradeProblem{
        v1::AUTOPILOT_MANAGED,
        absl::StrCat("is Autopilot-managed, so its upgrade strategy ",
                     pool->upgrade_strategy, " cannot be changed to SURGE"),
        "leave its upgrade to GKE"};
  }
  upgrade.settings.set_keeps_settings(true);
  upgrade.settings.set_max_unavailable(pool->max_unavailable);
  // GKE's default is one surge node.
  upgrade.settings.set_max_surge(
      std::max(pool->max_surge, pool->max_unavailable == 0 ? 1 : 0));
  return std::nullopt;
}

// Returns why the pool does not need or cannot have its upgrade, if that is so.
std::optional<UpgradeProblem> CheckUpgrade(const PlanningInput& input,
                                           PoolUpgrade& upgrade) {
  const Fleet& fleet = input.fleet;
  if (upgrade.settings.pool().empty()) {
    return UpgradeProblem{v1::NO_UPGRADE_TARGET,
                          "has no name, so GKE cannot upgrade it",
                          "select only nodes that have a node-pool label"};
  }
  const auto any_node = [&](auto predicate) {
    return std::ranges::any_of(
        upgrade.nodes, [&](NodeId id) { return predicate(fleet.node(id)); });
  };
  if (any_node([](const Node& node) {
        return node.hardware.provisioning == Provisioning::kFlexStart;
      })) {
    return UpgradeProblem{
        v1::SHORT_LIVED,
        "is flex-start: its nodes expire within days, and GKE "
        "upgrades it only as they do"};
  }
  if (auto problem = ResolveTarget(fleet, upgrade.settings)) return problem;
  if (ListNodesToUpgrade(input, upgrade, upgrade.nodes).empty()) {
    return UpgradeProblem{
        v1::ALREADY_UPGRADED,
        absl::StrCat("already runs ", upgrade.settings.to_version())};
  }
  if (const NodePool* pool = fleet.FindPool(upgrade.settings.pool());
      pool != nullptr && pool->has_error) {
    return UpgradeProblem{
        v1::POOL_IN_ERROR,
        "has the status ERROR, so its new nodes may not come up",
        "fix the cause that gcloud container node-pools describe "
        "shows, then plan again"};
  }
  if (auto problem = CheckSkew(fleet, upgrade.settings)) return problem;
  if (any_node([&](const Node& node) { return input.rules.IsSkipped(node); })) {
    return UpgradeProblem{
        v1::SKIPPED_MEMBER,
        "has a node that the policy skips, and an upgrade takes "
        "every node",
        "stop skipping it, or leave the pool out"};
  }
  return KeepAutopilotSettings(fleet, upgrade);
}

}  // namespace

std::vector<PoolUpgrade> FindUpgrades(const PlanningInput& input,
                                      Diagnostics& diagnostics) {
  if (input.policy.upgrade_to().empty()) return {};
  std::vector<PoolUpgrade> upgrades;
  const Fleet& fleet = input.fleet;
  absl::btree_set<absl::string_view> pools;
  for (const NodeId node : input.selected.ids()) {
    pools.insert(fleet.node(node).hardware.pool);
  }
  for (const absl::string_view pool : pools) {
    PoolUpgrade upgrade;
    upgrade.nodes.assign_range(fleet.NodesInPool(pool));
    if (pool.empty()) {
      upgrade.nodes = input.selected.ids();
      std::erase_if(upgrade.nodes, [&](NodeId node) {
        return !fleet.node(node).hardware.pool.empty();
      });
    }
    SortByName(fleet, upgrade.nodes);
    upgrade.settings.set_pool(std::string(pool));
    upgrade.settings.set_from_version(FindOldestVersion(fleet, upgrade));
    upgrade.settings.set_to_version(input.policy.upgrade_to());
    const auto problem = CheckUpgrade(input, upgrade);
    if (!problem) {
      upgrades.push_back(std::move(upgrade));
      continue;
    }
    // A problem without a fix needs none, so it does not block the plan.
    *(problem->fix.empty() ? diagnostics.left_out : diagnostics.blocked).Add() =
        CreateRefusal(fleet, upgrade.nodes, problem->reason,
                      absl::StrCat(pool.empty() ? "a pool" : "pool ", pool, " ",
                                   problem->message),
                      problem->fix);
  }
  return upgrades;
}

}  // namespace hostwave
