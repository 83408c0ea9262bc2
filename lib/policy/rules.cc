#include "policy/rules.h"

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <ranges>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "base/times.h"
#include "hostwave/select.h"
#include "hostwave/v1/plan.pb.h"
#include "selector/match.h"

namespace hostwave {
namespace {

constexpr absl::Duration kMaxDuration = absl::Hours(24 * 365);

absl::Status CheckDuration(absl::string_view field, absl::Duration value) {
  if (value < absl::ZeroDuration() || value > kMaxDuration)
    return Invalid(field, ": must be between 0 and a year");
  return absl::OkStatus();
}

// For each named Duration field of `message`: sets its default value if it is
// unset, and validates it otherwise.
absl::Status FillDefaults(
    google::protobuf::Message& message,
    std::initializer_list<std::pair<const char*, absl::Duration>> defaults) {
  for (const auto& [name, default_value] : defaults) {
    const auto* field = message.GetDescriptor()->FindFieldByName(name);
    const bool is_set = message.GetReflection()->HasField(message, field);
    auto& value = static_cast<google::protobuf::Duration&>(
        *message.GetReflection()->MutableMessage(&message, field));
    if (!is_set) value = ToProto(default_value);
    HOSTWAVE_RETURN_IF_ERROR(CheckDuration(name, FromProto(value)));
  }
  return absl::OkStatus();
}

absl::Status FillDurations(v1::Durations& d) {
  HOSTWAVE_RETURN_IF_ERROR(
      FillDefaults(d, {{"maintenance", absl::Hours(4)},
                       // Outages of up to 4 h 51 min have been measured.
                       {"margin", absl::Hours(1)},
                       {"warm_up", absl::ZeroDuration()},
                       {"move", absl::Minutes(10)},
                       {"upgrade_round", absl::Minutes(15)},
                       {"recreate", absl::Minutes(45)}}));
  if (std::min({FromProto(d.maintenance()), FromProto(d.upgrade_round()),
                FromProto(d.recreate())}) < absl::Seconds(1)) {
    return Invalid(
        "maintenance, upgrade_round and recreate must each be at least 1s");
  }
  for (const v1::MachineDuration& machine : d.machine_types()) {
    const absl::Duration duration = FromProto(machine.maintenance());
    if (machine.machine_type().empty() || duration < absl::Seconds(1)) {
      return Invalid(
          "machine_types: each needs a machine_type and its maintenance time");
    }
    HOSTWAVE_RETURN_IF_ERROR(CheckDuration("machine_types", duration));
  }
  return absl::OkStatus();
}

absl::Status FillRunPolicy(v1::RunPolicy& run) {
  if (run.max_failures() < 0) return Invalid("max_failures: is negative");
  if (run.max_failures() == 0) run.set_max_failures(3);
  return FillDefaults(run, {{"wait_for_jobs", absl::ZeroDuration()},
                            {"drain_timeout", absl::Hours(1)},
                            {"return_timeout", absl::Hours(12)},
                            {"stall_timeout", absl::Hours(2)},
                            {"restart_timeout", absl::Hours(1)}});
}

absl::Status CheckAmount(int count, absl::string_view count_name, int percent,
                         absl::string_view percent_name) {
  if (count < 0 || percent < 0 || percent > 100 ||
      (count == 0) == (percent == 0)) {
    return Invalid("needs either a positive ", count_name, " or a ",
                   percent_name, " from 1 to 100");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Requirement>> CompileFloor(const v1::Floor& floor) {
  if (floor.labels().empty() && floor.selector().empty())
    return Invalid("needs labels or a selector");
  for (const std::string& key : floor.labels())
    HOSTWAVE_RETURN_IF_ERROR(CheckLabelKey(key));
  HOSTWAVE_RETURN_IF_ERROR(
      CheckAmount(floor.keep(), "keep", floor.keep_percent(), "keep_percent"));
  return ParseSelector(floor.selector());
}

absl::StatusOr<std::vector<Requirement>> CompileCap(const v1::Cap& cap) {
  HOSTWAVE_RETURN_IF_ERROR(CheckLabelKey(cap.per()));
  HOSTWAVE_RETURN_IF_ERROR(CheckAmount(cap.max_nodes(), "max_nodes",
                                       cap.max_percent(), "max_percent"));
  return ParseSelector(cap.selector());
}

absl::Status CheckScalarFields(const v1::Policy& policy) {
  for (const auto& [name, value] :
       {std::pair{"batch_size", policy.batch_size()},
        {"canary_nodes", policy.canary_nodes()},
        {"surge_limit", policy.surge_limit()},
        {"unknown_batch_size", policy.unknown_batch_size()}}) {
    if (value < 0) return Invalid(name, ": is negative");
  }
  if (policy.surge_limit() > 100) {
    return Invalid("surge_limit: GKE upgrades at most 100 nodes at once");
  }
  if (!v1::Strategy_IsValid(policy.strategy())) {
    return Invalid("strategy: is not auto, parallel or rolling");
  }
  for (const auto& [field, names] :
       {std::pair{"override_budgets", &policy.override_budgets()},
        {"handshake_budgets", &policy.handshake_budgets()}}) {
    for (const std::string& name : *names) {
      if (!absl::StrContains(name, '/'))
        return Invalid(field, ": \"", name, "\" is not NAMESPACE/NAME");
    }
  }
  for (const std::string& key : policy.unit_labels()) {
    HOSTWAVE_RETURN_IF_ERROR(AddContext("unit_labels", CheckLabelKey(key)));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> CompileGangLabels(
    const v1::GangRule& rule) {
  std::vector<std::string> keys(std::from_range, rule.labels());
  if (!rule.label().empty()) keys.insert(keys.begin(), rule.label());
  if (keys.empty()) return Invalid("each rule needs `label` or `labels`");
  for (const std::string& key : keys)
    HOSTWAVE_RETURN_IF_ERROR(CheckLabelKey(key));
  return keys;
}

// Appends "KEY=VALUE" for each key to `text`; absent if the pod lacks one.
std::optional<std::string> AppendLabelValues(std::string text, const auto& keys,
                                             const Pod& pod) {
  for (const std::string& key : keys) {
    const std::optional<absl::string_view> value = pod.labels.Find(key);
    if (!value) return std::nullopt;
    absl::StrAppend(&text, text.empty() ? "" : ",", key, "=", *value);
  }
  return text;
}

}  // namespace

absl::StatusOr<Rules> Rules::Compile(v1::Policy policy,
                                     WidenedLimits widened_limits) {
  HOSTWAVE_RETURN_IF_ERROR(CheckScalarFields(policy));
  HOSTWAVE_RETURN_IF_ERROR(
      AddContext("durations", FillDurations(*policy.mutable_durations())));
  HOSTWAVE_RETURN_IF_ERROR(
      AddContext("run", FillRunPolicy(*policy.mutable_run())));
  if (policy.surge_limit() == 0) policy.set_surge_limit(20);

  Rules rules;
  rules.widened_limits_ = std::move(widened_limits);
  for (const v1::GangRule& rule : policy.gangs()) {
    HOSTWAVE_ASSIGN_OR_RETURN(rules.gang_labels_.emplace_back(),
                              AddContext("gangs", CompileGangLabels(rule)));
  }
  for (const v1::Floor& floor : policy.floors()) {
    const std::string field =
        absl::StrCat("floors[", rules.floor_selectors_.size(), "]");
    HOSTWAVE_ASSIGN_OR_RETURN(rules.floor_selectors_.emplace_back(),
                              AddContext(field, CompileFloor(floor)));
  }
  for (v1::Cap& cap : *policy.mutable_caps()) {
    const std::string field =
        absl::StrCat("caps[", rules.cap_selectors_.size(), "]");
    if (cap.per().empty()) cap.set_per("fleet");
    HOSTWAVE_ASSIGN_OR_RETURN(rules.cap_selectors_.emplace_back(),
                              AddContext(field, CompileCap(cap)));
  }
  HOSTWAVE_ASSIGN_OR_RETURN(
      rules.skip_selector_,
      AddContext("skip_selector", ParseSelector(policy.skip_selector())));
  HOSTWAVE_ASSIGN_OR_RETURN(
      rules.independent_selector_,
      AddContext("independent_pods", ParseSelector(policy.independent_pods())));
  rules.skipped_nodes_ = std::ranges::to<NameSet>(policy.skip_nodes());
  rules.overridden_pdbs_ = std::ranges::to<NameSet>(policy.override_budgets());
  rules.handshake_pdbs_ = std::ranges::to<NameSet>(policy.handshake_budgets());
  rules.policy_ = std::move(policy);
  return rules;
}

absl::StatusOr<Rules> Rules::CompileForPlan(const v1::Plan& plan) {
  WidenedLimits limits;
  for (const v1::Budget& budget : plan.budgets()) {
    if (budget.widened()) {
      limits[budget.name()] = budget.limit();
    } else if (budget.kind() == v1::Budget::DEFAULT && budget.limit() == 0 &&
               budget.allowance() > std::max(1, budget.available() / 4)) {
      // A stored plan with no `limit` shows a widening only in its allowance.
      limits[budget.name()] = budget.allowance();
    }
  }
  HOSTWAVE_ASSIGN_OR_RETURN(
      Rules rules, Compile(plan.request().policy(), std::move(limits)));
  for (const v1::WorkloadImpact& workload : plan.workloads()) {
    if (workload.requires_readiness())
      rules.ready_workloads_.insert(workload.name());
  }
  return rules;
}

bool Rules::IsSkipped(const Node& node) const {
  return (!skipped_nodes_.empty() && skipped_nodes_.contains(node.name)) ||
         (!skip_selector_.empty() && Matches(skip_selector_, node.labels));
}

bool Rules::IsOverridden(const Pdb& pdb) const {
  return !overridden_pdbs_.empty() &&
         overridden_pdbs_.contains(QualifyName(pdb));
}

const Requirement* FindHandshakeRequirement(const Pdb& pdb) {
  constexpr absl::string_view kHandshakeLabels[] = {
      "nodeset.slinky.slurm.net/pod-protect",    // Slinky
      "slurm.nebius.ai/worker-operation-phase",  // Soperator
  };
  if (!pdb.selector) return nullptr;
  const auto found = std::ranges::find_first_of(*pdb.selector, kHandshakeLabels,
                                                {}, &Requirement::key);
  return found == pdb.selector->end() ? nullptr : &*found;
}

bool Rules::IsHandshake(const Pdb& pdb) const {
  return !IsOverridden(pdb) && (FindHandshakeRequirement(pdb) != nullptr ||
                                (!handshake_pdbs_.empty() &&
                                 handshake_pdbs_.contains(QualifyName(pdb))));
}

int Rules::GetWidenedLimit(absl::string_view budget) const {
  const auto found = widened_limits_.find(budget);
  return found == widened_limits_.end() ? 0 : found->second;
}

bool Rules::IsIndependent(const Pod& pod) const {
  return !independent_selector_.empty() &&
         Matches(independent_selector_, pod.labels);
}

v1::Strategy Rules::GetStrategy(const std::string& pool) const {
  for (const v1::PoolPolicy& pool_policy : policy_.pools()) {
    if (pool_policy.name() == pool) return pool_policy.strategy();
  }
  return policy_.strategy();
}

absl::Duration Rules::GetMaintenanceTime(const Node& node) const {
  for (const auto& machine : policy_.durations().machine_types()) {
    if (machine.machine_type() == node.hardware.machine_type) {
      return FromProto(machine.maintenance());
    }
  }
  return FromProto(policy_.durations().maintenance());
}

std::optional<std::string> Rules::FindFloorGroup(int floor,
                                                 const Pod& pod) const {
  if (!Matches(floor_selectors_[floor], pod.labels)) return std::nullopt;
  return AppendLabelValues(policy_.floors(floor).selector(),
                           policy_.floors(floor).labels(), pod);
}

std::optional<std::string> Rules::FindGangName(int rule, const Pod& pod) const {
  return AppendLabelValues("", gang_labels_[rule], pod);
}

std::optional<std::string> Rules::FindCapGroup(int cap,
                                               const Node& node) const {
  if (!Matches(cap_selectors_[cap], node.labels)) return std::nullopt;
  const std::string& per = policy_.caps(cap).per();
  if (per == "fleet") return "the fleet";
  if (per == "pool") return absl::StrCat("pool ", node.hardware.pool);
  if (per == "zone") return absl::StrCat("zone ", node.hardware.zone);
  const std::optional<absl::string_view> value = node.labels.Find(per);
  if (!value) return std::nullopt;
  return absl::StrCat(per, "=", *value);
}

std::string FormatDefaultBudgetName(absl::string_view subject) {
  return absl::StrCat("default budget of ", subject);
}

}  // namespace hostwave
