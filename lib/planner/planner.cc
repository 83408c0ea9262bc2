#include <algorithm>
#include <climits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "base/times.h"
#include "hostwave/fleet.h"
#include "hostwave/plan.h"
#include "planner/planning_input.h"
#include "planner/stages.h"
#include "planner/unit.h"
#include "planner/waves.h"
#include "policy/resolve.h"
#include "solver/packing.h"
#include "workload/gang_grouping.h"

namespace hostwave {
namespace {

// A node counts once for each refusal, so that removing any refusal is a gain.
int CountRefusedNodes(const Refusals& refusals) {
  int count = 0;
  for (const v1::Refusal& refusal : refusals) count += refusal.nodes_size();
  return count;
}

int CountRefusedNodes(const v1::Plan& plan) {
  return CountRefusedNodes(plan.blocked()) + CountRefusedNodes(plan.late());
}

// A LateNodeCounter that rejects every fix.
int RejectIncreases(const BudgetIncreases&, v1::Reason) { return INT_MAX; }

Rules CompileRules(const ResolvedRequest& resolved,
                   const PlanningOverrides& overrides) {
  WidenedLimits max_limits;
  for (const auto& [node, limits] : overrides.widenings) {
    for (const auto& [budget, limit] : limits)
      max_limits[budget] = std::max(max_limits[budget], limit);
  }
  return *Rules::Compile(resolved.request.policy(), std::move(max_limits));
}

// Makes the pools in `scope` count towards the batch size, and applies
// `increases`.
void ConfigureBudgets(const Scope& scope, const BudgetIncreases& increases,
                      BudgetTracker& budgets) {
  for (const Unit& unit : scope.units) {
    for (const NodeId node : unit.nodes) budgets.IncludePoolInBatchSize(node);
  }
  for (const PoolUpgrade& upgrade : scope.upgrades)
    budgets.IncludePoolInBatchSize(upgrade.nodes[0]);
  for (const auto& [name, increase] : increases) {
    if (const auto id = budgets.Find(name)) budgets.Reserve(*id, -increase);
  }
}

// Runs the stages, Scope -> UnitSet -> Schedule -> v1::Plan, until their result
// is consistent with `overrides`. A stage takes the previous result by value,
// to avoid a copy. Only the two calls that are passed `budgets` change an
// allowance.
v1::Plan RunStages(const Fleet& fleet, const ResolvedRequest& resolved,
                   PlanningOverrides overrides = {},
                   LateNodeCounter count_late_nodes = RejectIncreases) {
  while (true) {
    const Rules rules = CompileRules(resolved, overrides);
    BudgetTracker budgets(fleet, rules);
    budgets.ExpectBlockedOrdinals();
    const PlanningInput input = {resolved, overrides, budgets};
    Diagnostics diagnostics;

    Scope scope = FindScope(input, diagnostics);
    ConfigureBudgets(scope, overrides.budget_increases, budgets);

    UnitSet unit_set = FormUnits(input, std::move(scope), diagnostics);
    if (unit_set.canary_candidate &&
        diagnostics.blocked_nodes.Contains(*unit_set.canary_candidate)) {
      overrides.non_canary_nodes |= diagnostics.blocked_nodes;
      continue;
    }
    ReserveForSplitJobs(input, unit_set, budgets, diagnostics);

    const Schedule schedule =
        MakeSchedule(input, std::move(unit_set), diagnostics);
    if (ReviseFromSchedule(input, schedule, overrides)) continue;

    const WriterInput writer_input = {input, schedule, diagnostics,
                                      count_late_nodes};
    v1::Plan plan = WriteTasks(writer_input);
    if (ReviseFromTasks(input, schedule, plan, overrides)) continue;
    WriteImpact(writer_input, plan);
    WriteLateness(writer_input, plan);
    WriteNotes(writer_input, plan);
    if (plan.ok() || !schedule.has_deferred_units) return plan;

    // Stopping a job twice is better than a broken budget or a missed deadline.
    overrides.may_defer = false;
    v1::Plan undeferred =
        RunStages(fleet, resolved, overrides, count_late_nodes);
    if (CountRefusedNodes(undeferred) < CountRefusedNodes(plan))
      return undeferred;
    return plan;
  }
}

// The range of values to try for `unknown_batch_size`, the limit on nodes with
// no pod data; nullopt if no limit is to be chosen.
std::optional<std::pair<int, int>> FindUnknownBatchRange(
    const Fleet& fleet, const ResolvedRequest& resolved) {
  const v1::Policy& policy = resolved.request.policy();
  if (policy.batch_size() > 0 || policy.unknown_batch_size() > 0)
    return std::nullopt;
  const Rules rules = *Rules::Compile(policy);
  const auto is_unknown = [&](NodeId node) {
    return !fleet.HasPodData(node) &&
           rules.GetStrategy(fleet.node(node).hardware.pool) != v1::PARALLEL;
  };
  int down = 0;
  int unknown_count = 0;
  for (const NodeId id : fleet.nodes().ids()) {
    unknown_count += is_unknown(id) ? 1 : 0;
    down += is_unknown(id) && fleet.node(id).down() ? 1 : 0;
  }
  if (unknown_count == 0) return std::nullopt;
  std::vector<NodeId> candidates = resolved.selected.ids();
  std::erase_if(candidates, [&](NodeId id) {
    return policy.upgrade_to().empty() &&
           FindExclusionReason(rules, fleet.node(id));
  });
  int nodes = 0;
  int max_unit_size = 1;
  for (const std::vector<NodeId>& unit :
       FindHardwareUnits(fleet, rules, candidates)) {
    const int count = static_cast<int>(std::ranges::count_if(unit, is_unknown));
    nodes += count;
    max_unit_size = std::max(max_unit_size, count);
  }
  if (nodes == 0 && policy.upgrade_to().empty()) return std::nullopt;

  int batch = nodes / 10;
  const Calendar& calendar = resolved.calendar;
  if (calendar.deadline() != absl::InfiniteFuture()) {
    // No smaller batch meets the deadline. The search goes upwards from it.
    absl::Duration shortest = absl::InfiniteDuration();
    for (const NodeId node : candidates) {
      shortest = std::min(shortest, rules.GetMaintenanceTime(fleet.node(node)));
    }
    shortest += FromProto(policy.durations().margin());
    const int wave_count =
        static_cast<int>(ListWaveStarts(calendar, calendar.start(), shortest,
                                        calendar.deadline() - shortest, nodes)
                             .size());
    batch = wave_count == 0 ? nodes : DivideUp(nodes, wave_count);
  }
  // Nodes that are already down count, but the limit always admits one more
  // unit.
  const int max_batch = std::max(nodes / 4, down + max_unit_size);
  return std::pair(std::min(down + std::max(batch, max_unit_size), max_batch),
                   max_batch);
}

// The plan with the smallest limit on unknown nodes, from `low` to `high`, that
// leaves the fewest nodes late.
v1::Plan SizeUnknownBatch(const Fleet& fleet, ResolvedRequest resolved, int low,
                          int high) {
  const auto make_plan = [&](int batch_size) {
    resolved.request.mutable_policy()->set_unknown_batch_size(batch_size);
    return RunStages(fleet, resolved);
  };
  v1::Plan low_plan = make_plan(low);
  if (low_plan.late().empty() || low == high) return low_plan;
  v1::Plan best = make_plan(high);
  const int min_late_count = CountRefusedNodes(best.late());
  if (CountRefusedNodes(low_plan.late()) <= min_late_count) return low_plan;
  while (low + 1 < high) {
    const int batch_size = (low + high) / 2;
    v1::Plan plan = make_plan(batch_size);
    const bool is_sufficient = CountRefusedNodes(plan.late()) <= min_late_count;
    (is_sufficient ? high : low) = batch_size;
    if (is_sufficient) best = std::move(plan);
  }
  return best;
}

v1::Plan FindBestPlan(const Fleet& fleet, ResolvedRequest resolved) {
  if (const auto range = FindUnknownBatchRange(fleet, resolved)) {
    v1::Plan plan =
        SizeUnknownBatch(fleet, resolved, range->first, range->second);
    if (plan.late().empty()) return plan;
    resolved.request = plan.request();
  }
  // Tests each budget increase that the plan suggests for its late nodes.
  const auto count_late_nodes = [&](const BudgetIncreases& increases,
                                    v1::Reason reason) {
    const v1::Plan plan =
        RunStages(fleet, resolved, {.budget_increases = increases});
    const auto late =
        std::ranges::find(plan.late(), reason, &v1::Refusal::reason);
    return late == plan.late().end() ? 0 : late->nodes_size();
  };
  return RunStages(fleet, resolved, {}, count_late_nodes);
}

// Every plan must be sound, including one with blocked or late nodes.
[[maybe_unused]] absl::Status CheckSoundness(const Fleet& fleet,
                                             const v1::Plan& plan) {
  const absl::StatusOr<v1::Verification> result = Verify(fleet, plan);
  if (!result.ok()) return absl::InternalError(result.status().message());
  if (result->sound()) return absl::OkStatus();
  std::string message = "MakePlan produced a plan that fails verification:";
  for (const v1::Violation& violation : result->violations()) {
    absl::StrAppend(&message, "\n  ",
                    v1::Violation::Kind_Name(violation.kind()), ": ",
                    violation.message());
  }
  return absl::InternalError(message);
}

}  // namespace

absl::StatusOr<v1::Plan> MakePlan(const Fleet& fleet,
                                  const v1::PlanRequest& request) {
  HOSTWAVE_ASSIGN_OR_RETURN(ResolvedRequest resolved,
                            ResolveRequest(fleet, request));
  v1::Plan plan = FindBestPlan(fleet, std::move(resolved));
#ifndef NDEBUG
  HOSTWAVE_RETURN_IF_ERROR(CheckSoundness(fleet, plan));
#endif
  return plan;
}

absl::StatusOr<v1::WhatIf> WhatIf(const Fleet& fleet,
                                  const v1::PlanRequest& request,
                                  absl::string_view budget, int extra) {
  if (extra < 1 || extra > 1'000'000)
    return Invalid("a budget can be raised by 1 to 1000000");
  HOSTWAVE_ASSIGN_OR_RETURN(const v1::Plan before, MakePlan(fleet, request));
  absl::btree_set<std::string> names;
  for (const v1::Budget& used : before.budgets()) names.insert(used.name());
  std::string name =
      budget.empty() ? before.limiting_budget() : std::string(budget);
  for (const v1::Refusal& refusal : before.blocked()) {
    if (refusal.budget().empty()) continue;
    names.insert(refusal.budget());
    if (name.empty()) name = refusal.budget();
  }
  if (name.empty()) return Invalid("no budget limits this plan");
  if (!names.contains(name) && names.contains("PDB " + name))
    name = "PDB " + name;
  if (!names.contains(name)) {
    return Invalid("the plan uses no budget \"", name, "\"",
                   names.empty() ? "" : "; it has ", FormatList(names, 8));
  }
  HOSTWAVE_ASSIGN_OR_RETURN(const ResolvedRequest resolved,
                            ResolveRequest(fleet, before.request()));
  const v1::Plan after =
      RunStages(fleet, resolved, {.budget_increases = {{name, extra}}});
  v1::WhatIf result;
  result.set_budget(name);
  result.set_extra(extra);
  result.set_waves_before(before.waves_size());
  result.set_waves(after.waves_size());
  result.set_blocked_nodes_before(CountNodes(before.blocked()));
  result.set_blocked_nodes(CountNodes(after.blocked()));
  *result.mutable_end() = after.end();
  result.set_ok(after.ok());
  return result;
}

}  // namespace hostwave
