// The verifier. It shares with the planner the classification of pods, PDBs and
// hardware, and the calendar, but none of its units, budgets or arithmetic.

#include <algorithm>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "base/times.h"
#include "hostwave/plan.h"
#include "hostwave/select.h"
#include "verifier/checks.h"

namespace hostwave::verifier {
namespace {

// One error can cause thousands of violations. The summary counts them all.
constexpr int kMaxViolationsPerKind = 100;

// A valid selection that names a pool, zone or node not in `fleet` is a
// violation, not an error.
absl::StatusOr<NodeSet> SelectNodes(const Fleet& fleet, v1::Selection selection,
                                    absl::Time now,
                                    ViolationCollector& violations) {
  if (selection.ByteSizeLong() == 0) selection.set_accelerators(true);
  absl::StatusOr<NodeSet> selected = Select(fleet, selection, now);
  if (selected.ok()) return selected;
  selection.clear_pools();
  selection.clear_zones();
  selection.clear_nodes();
  HOSTWAVE_RETURN_IF_ERROR(Select(fleet, selection, now).status());
  violations.Add(Violation::WRONG_CLUSTER, {},
                 "the plan's selection does not fit the fleet: ",
                 selected.status().message());
  return NodeSet();
}

void CheckHeader(const Fleet& fleet, const v1::Plan& plan,
                 ViolationCollector& violations) {
  const auto check_field = [&](absl::string_view field,
                               absl::string_view planned,
                               absl::string_view actual) {
    if (planned.empty() || actual.empty() || planned == actual) return;
    violations.Add(Violation::WRONG_CLUSTER, {},
                   "the plan is for the cluster with ", field, " ", planned,
                   ", but the fleet's is ", actual);
  };
  check_field("UID", plan.cluster().uid(), fleet.facts().uid.value_or(""));
  if (const Cluster* cluster = fleet.cluster()) {
    check_field("name", plan.cluster().name(), cluster->name);
    check_field("project", plan.cluster().project(), cluster->project);
    check_field("location", plan.cluster().location(), cluster->location);
  }
  if (plan.ok() != (plan.blocked().empty() && plan.late().empty())) {
    violations.Add(Violation::MALFORMED, {},
                   "`ok` does not agree with `blocked` and `late`");
  }
}

bool WavesMatchTasks(const v1::Plan& plan) {
  struct Wave {
    absl::Time end = absl::InfinitePast();
    std::vector<absl::string_view> nodes;
  };
  absl::btree_map<absl::Time, Wave> waves;
  for (const v1::Task& task : plan.tasks()) {
    if (task.kind() == v1::Task::UPGRADE) continue;
    Wave& wave = waves[FromProto(task.start())];
    wave.end = std::max(wave.end, FromProto(task.end()));
    wave.nodes.append_range(task.nodes());
  }
  for (auto& [start, wave] : waves) std::ranges::sort(wave.nodes);
  return std::ranges::equal(
      waves, plan.waves(), [](const auto& wave, const v1::Wave& stated) {
        std::vector<absl::string_view> nodes(std::from_range, stated.nodes());
        std::ranges::sort(nodes);
        return wave.first == FromProto(stated.start()) &&
               wave.second.end == FromProto(stated.end()) &&
               wave.second.nodes == nodes;
      });
}

// Returns the plan with one task for each entry of `waves`. The moved and
// awaited pods are those of the original tasks.
v1::Plan BuildPlanFromWaves(const CheckContext& context) {
  const Fleet& fleet = context.fleet;
  v1::Plan plan = context.plan.source;
  plan.clear_tasks();
  absl::flat_hash_map<absl::string_view, v1::Task*> tasks_by_node;
  for (const v1::Wave& wave : context.plan.source.waves()) {
    v1::Task& task = *plan.add_tasks();
    task.set_id(absl::StrCat("wave-", plan.tasks_size()));
    task.set_kind(v1::Task::MAINTAIN);
    *task.mutable_nodes() = wave.nodes();
    *task.mutable_start() = wave.start();
    *task.mutable_end() = wave.end();
    for (const std::string& node : wave.nodes()) tasks_by_node[node] = &task;
  }
  for (const Task& original : context.plan.tasks) {
    for (const Move& move : original.moves) {
      if (v1::Task* task = tasks_by_node[fleet.pod(move.pod).node]) {
        v1::Move& copy = *task->add_moves();
        copy.set_pod(QualifyName(fleet.pod(move.pod)));
        copy.set_to(fleet.node(move.to).name);
      }
    }
  }
  for (const PodId pod : context.plan.awaited_pods) {
    if (v1::Task* task = tasks_by_node[fleet.pod(pod).node]) {
      task->add_waits_for(QualifyName(fleet.pod(pod)));
    }
  }
  return plan;
}

// Users edit `waves` but not `tasks`. Reports the violations that such an edit
// would cause if a run followed it.
void CheckWaves(const CheckContext& context) {
  if (WavesMatchTasks(context.plan.source)) return;
  context.violations.Add(
      Violation::MALFORMED, {},
      "`waves` are not the maintenance `tasks` grouped by their "
      "start; a run follows `tasks`");
  const v1::Plan edited = BuildPlanFromWaves(context);
  ViolationCollector violations(context.fleet);
  const ResolvedPlan plan =
      ResolvePlan(context.fleet, context.input.rules, edited, violations);
  for (const auto check : {CheckCoverage, CheckHardwareUnits, CheckGangs,
                           CheckBudgets, CheckDeadlines})
    check({context.input, plan, context.budgets, violations});
  for (Violation violation : violations.sorted()) {
    violation.mutable_message()->insert(0, "according to `waves`, ");
    context.violations.Insert(violation);
  }
}

std::string FormatSummary(const ResolvedPlan& plan,
                          const ViolationCollector& collector) {
  if (const auto violations = collector.sorted(); !violations.empty()) {
    // Any other kind is more informative than MALFORMED.
    auto example = std::ranges::find_if(violations, [](const Violation& each) {
      return each.kind() != Violation::MALFORMED;
    });
    if (example == violations.end()) example = violations.begin();
    return absl::StrCat("The plan is not sound (",
                        FormatCount(std::ssize(violations), "violation"),
                        "): ", (*example).message(), ".");
  }
  if (plan.source.ok()) {
    return "The plan is sound: it does all that is due, in time and within "
           "every budget.";
  }
  return absl::StrCat("The plan is sound, but leaves ",
                      FormatCount(plan.blocked.size(), "node"), " blocked and ",
                      plan.late.size(), " late.");
}

absl::StatusOr<v1::Verification> VerifyPlan(const Fleet& fleet,
                                            const v1::Plan& source) {
  const v1::PlanRequest& request = source.request();
  if (!request.has_now()) return Invalid("now: missing");
  const absl::Time now = FromProto(request.now());
  ViolationCollector violations(fleet);
  HOSTWAVE_ASSIGN_OR_RETURN(const Rules rules, Rules::CompileForPlan(source));
  HOSTWAVE_ASSIGN_OR_RETURN(const Calendar calendar,
                            Calendar::Compile(rules.policy(), now));
  HOSTWAVE_ASSIGN_OR_RETURN(
      const NodeSet selected,
      SelectNodes(fleet, request.selection(), now, violations));
  const VerificationInput input(fleet, rules, calendar, selected, now);
  const ResolvedPlan plan = ResolvePlan(fleet, rules, source, violations);
  const BudgetTable budgets(input, plan);
  CheckHeader(fleet, source, violations);
  for (const auto check :
       {CheckWaves, CheckCoverage, CheckHardwareUnits, CheckGangs, CheckBudgets,
        CheckPods, CheckMoves, CheckTimes, CheckDeadlines, CheckUpgrades})
    check({input, plan, budgets, violations});

  v1::Verification result;
  result.set_sound(violations.sorted().empty());
  result.set_ok(result.sound() && source.ok());
  result.set_summary(FormatSummary(plan, violations));
  absl::flat_hash_map<int, int> counts_by_kind;
  for (const Violation& violation : violations.sorted()) {
    if (++counts_by_kind[violation.kind()] <= kMaxViolationsPerKind)
      *result.add_violations() = violation;
  }
  return result;
}

}  // namespace
}  // namespace hostwave::verifier

namespace hostwave {

absl::StatusOr<v1::Verification> Verify(const Fleet& fleet,
                                        const v1::Plan& plan) {
  if (plan.format_version() > kPlanFormatVersion) {
    return Invalid("the plan has format version ", plan.format_version(),
                   ", and this build reads up to ", kPlanFormatVersion);
  }
  return AddContext("the plan's request", verifier::VerifyPlan(fleet, plan));
}

}  // namespace hostwave
