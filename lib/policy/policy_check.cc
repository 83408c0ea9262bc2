#include "policy/policy_check.h"

#include <algorithm>
#include <ranges>
#include <string>
#include <vector>

#include "base/status.h"
#include "base/version.h"
#include "hostwave/select.h"

namespace hostwave {
namespace {

// False if the input has no pod data, which the plan reports instead.
bool IsMatchedByNoPod(const Fleet& fleet, auto predicate) {
  const std::vector<PodId> pods = fleet.pods();
  return !pods.empty() && !fleet.IsPartialDump() &&
         std::ranges::none_of(
             pods, [&](PodId id) { return predicate(fleet.pod(id)); });
}

absl::Status CheckNames(const Fleet& fleet, const v1::Policy& policy) {
  for (const std::string& node : policy.skip_nodes()) {
    if (!fleet.FindNode(node))
      return Invalid("skip_nodes: the input has no node ", node);
  }
  for (const v1::PoolPolicy& pool : policy.pools()) {
    if (fleet.NodesInPool(pool.name()).empty() &&
        fleet.FindPool(pool.name()) == nullptr) {
      return Invalid("pools: the input has no pool \"", pool.name(), "\"");
    }
  }
  for (const std::string& key : policy.unit_labels()) {
    if (NodeQuery::Selector(key)->Run(fleet).empty())
      return Invalid("unit_labels: no node has the label \"", key, "\"");
  }
  for (const v1::Cap& cap : policy.caps()) {
    const std::string& per = cap.per();
    if (per != "fleet" && per != "pool" && per != "zone" &&
        NodeQuery::Selector(per)->Run(fleet).empty()) {
      return Invalid("caps: no node has the label \"", per,
                     "\", and it is not fleet, pool or zone");
    }
  }
  for (const v1::Floor& floor : policy.floors()) {
    for (const std::string& key : floor.labels()) {
      const auto has_key = [&](const Pod& pod) { return pod.labels.Has(key); };
      if (IsMatchedByNoPod(fleet, has_key))
        return Invalid("floors: no pod in the input has the label \"", key,
                       "\"");
    }
  }
  const std::string& target = policy.upgrade_to();
  if (!target.empty() && target != "auto" && !Version::Parse(target)) {
    return Invalid("upgrade_to: \"", target,
                   "\" is neither auto nor a version such as 1.34.1-gke.200");
  }
  return absl::OkStatus();
}

absl::Status CheckSelectors(const Fleet& fleet, const Rules& rules) {
  const v1::Policy& policy = rules.policy();
  for (const auto& [index, floor] : std::views::enumerate(policy.floors())) {
    if (!floor.selector().empty() &&
        IsMatchedByNoPod(fleet, [&](const Pod& pod) {
          return rules.FindFloorGroup(index, pod).has_value();
        })) {
      return Invalid("floors: the selector \"", floor.selector(),
                     "\" matches no pod in the input");
    }
  }
  for (const auto& [index, cap] : std::views::enumerate(policy.caps())) {
    if (cap.selector().empty() || fleet.nodes().empty()) continue;
    if (std::ranges::none_of(fleet.nodes().ids(), [&](NodeId node) {
          return rules.FindCapGroup(index, fleet.node(node)).has_value();
        })) {
      return Invalid("caps: the selector \"", cap.selector(),
                     "\" matches no node in the input");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckPolicyAgainstFleet(const Fleet& fleet, const Rules& rules) {
  HOSTWAVE_RETURN_IF_ERROR(
      AddContext("policy", CheckNames(fleet, rules.policy())));
  return AddContext("policy", CheckSelectors(fleet, rules));
}

}  // namespace hostwave
