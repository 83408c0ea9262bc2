#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "base/times.h"
#include "disruption/refusals.h"
#include "hostwave/select.h"
#include "planner/planning_input.h"
#include "planner/stages.h"
#include "planner/unit.h"
#include "planner/waves.h"
#include "solver/packing.h"

namespace hostwave {
namespace {

// The runbook counts in blocks of this length.
constexpr absl::Duration kRunbookBlock = absl::Hours(4);
constexpr size_t kMaxWaveStarts = 1 << 17;
constexpr size_t kMaxFixes = 10;

class LatenessWriter {
 public:
  LatenessWriter(const WriterInput& input, v1::Plan& plan)
      : input_(input),

        plan_(plan) {}

  void Write() {
    if (input_.calendar.deadline() != absl::InfiniteFuture()) {
      WriteSizing();
      ReportMissedDeadline();
    }
    ReportMissedDueTimes();
    ReportUnplannedEvents();
    ReportUnsafeWaits();
  }

 private:
  absl::Duration GetWaveDuration() const {
    absl::Duration duration;
    for (const Unit& unit : schedule_.units) {
      if (!unit.is_fixed) duration = std::max(duration, unit.duration());
    }
    const v1::Durations& durations = input_.policy.durations();
    return duration > absl::ZeroDuration()
               ? duration
               : FromProto(durations.maintenance()) +
                     FromProto(durations.margin());
  }

  void WriteSizing() {
    const Calendar& calendar = input_.calendar;
    auto nodes = static_cast<int64_t>(input_.diagnostics.blocked_nodes.size());
    for (const Unit& unit : schedule_.units)
      nodes += std::ssize(unit.maintained);
    const absl::Duration duration = GetWaveDuration();
    v1::Sizing& sizing = *plan_.mutable_sizing();
    sizing.set_maintenance_blocks(static_cast<int>(std::max<int64_t>(
        0, (calendar.deadline() - calendar.start()) / kRunbookBlock)));
    sizing.set_min_batch_size(DivideUp(nodes, sizing.maintenance_blocks()));
    sizing.set_waves_that_fit(static_cast<int>(
        ListWaveStarts(calendar, calendar.start(), duration,
                       calendar.deadline() - duration, kMaxWaveStarts)
            .size()));
    sizing.set_needed_batch_size(DivideUp(nodes, sizing.waves_that_fit()));
  }

  // The increases, estimated from each budget's total demand, that let each
  // unit start `slack` waves before its wave in `order`. Waves are numbered
  // from 1.
  BudgetIncreases EstimateIncreases(
      absl::Span<const std::pair<int64_t, const Unit*>> order,
      int64_t slack) const {
    std::vector<int64_t> total(allowances_.size());
    std::vector<int> needed(allowances_.size());
    for (const auto& [waves, unit] : order) {
      for (const auto [budget, amount] : unit->demand) {
        total[budget] += amount;
        needed[budget] = std::max(
            {needed[budget], amount,
             DivideUp(total[budget], std::max<int64_t>(1, waves - slack))});
      }
    }
    BudgetIncreases increases;
    for (BudgetId id = 0; id < std::ssize(needed); ++id) {
      if (needed[id] > std::max(0, allowances_[id]))
        increases[input_.budgets[id].name] = needed[id] - allowances_[id];
    }
    return increases;
  }

  std::string DescribeIncreases(const BudgetIncreases& increases) const {
    std::vector<std::string> fixes;
    for (const auto& [name, extra] : increases) {
      const BudgetId id = *input_.budgets.Find(name);
      fixes.push_back(
          DescribeBudgetFix(input_.budgets, id, allowances_[id] + extra));
      if (input_.budgets[id].kind != v1::Budget::BATCH_SIZE)
        absl::StrAppend(&fixes.back(), " (", name, ")");
    }
    return absl::StrCat(fixes.size() > 1 ? "do all of these: " : "",
                        FormatList(fixes, kMaxFixes));
  }

  // Describes budget increases that let each unit start by its `last_start`,
  // and sets the budget of `refusal`. Returns nullopt if none are found.
  std::optional<std::string> FindBudgetFix(
      absl::FunctionRef<absl::Time(const Unit&)> last_start,
      v1::Refusal& refusal) const {
    std::vector<std::pair<absl::Time, const Unit*>> order;
    for (const Unit& unit : schedule_.units) {
      if (!unit.is_fixed && last_start(unit) != absl::InfiniteFuture())
        order.emplace_back(last_start(unit), &unit);
    }
    if (order.empty()) return std::nullopt;
    std::ranges::sort(order);
    const std::vector<absl::Time> starts =
        ListWaveStarts(input_.calendar, input_.calendar.start(),
                       GetWaveDuration(), order.back().first, order.size());
    std::vector<std::pair<int64_t, const Unit*>> by_wave;
    // Nodes that are late even in the first wave.
    int64_t always_late_count = 0;
    for (const auto& [time, unit] : order) {
      const int64_t wave =
          std::ranges::upper_bound(starts, time) - starts.begin();
      by_wave.emplace_back(wave, unit);
      if (wave == 0) always_late_count += std::ssize(unit->nodes);
    }
    if (always_late_count >= refusal.nodes_size()) return std::nullopt;
    // Totals ignore canaries, fixed events, upgrades and units that pack badly,
    // so each iteration leaves more slack waves for those.
    BudgetIncreases previous;
    for (int64_t slack = 0; slack < 2 * std::ssize(starts);
         slack += 1 + slack / 2) {
      BudgetIncreases increases = EstimateIncreases(by_wave, slack);
      if (increases == previous) continue;
      if (const int late = input_.count_late_nodes(increases, refusal.reason());
          late <= always_late_count) {
        refusal.set_budget(increases.begin()->first);
        return absl::StrCat(DescribeIncreases(increases),
                            late == 0
                                ? ""
                                : absl::StrCat(", which saves all but ",
                                               FormatCount(late, "node")));
      }
      previous = std::move(increases);
    }
    return std::nullopt;
  }

  // The fix for nodes whose drain ends up to `delay` after their due time with
  // any budgets.
  std::string DescribeTimeFix(absl::Duration delay) const {
    const Calendar& calendar = input_.calendar;
    if (!calendar.is_restricted() &&
        calendar.start() - delay >= input_.resolved.now) {
      return absl::StrCat("move the start to ",
                          FormatTimestamp(calendar.start() - delay));
    }
    return absl::StrCat(
        "checkpoint or move the workloads at risk now",
        calendar.is_restricted() || calendar.start() > input_.resolved.now
            ? ", or allow an earlier start and plan again"
            : "");
  }

  void ReportMissedDeadline() {
    const absl::Time deadline = input_.calendar.deadline();
    NodeSet late;
    for (const Unit& unit : schedule_.units) {
      if (MissesDeadline(input_, unit)) InsertNodes(late, unit.nodes);
    }
    for (const PoolUpgrade& upgrade : schedule_.upgrades) {
      if (upgrade.is_planned_surge() && upgrade.end() > deadline)
        InsertNodes(late, upgrade.nodes);
    }
    if (late.empty()) return;
    const absl::Time end = FromProto(plan_.end());
    v1::Refusal refusal = CreateRefusal(
        input_.fleet, late.ids(), v1::DEADLINE_MISSED,
        absl::StrCat("the plan ends ", FormatShortDuration(end - deadline),
                     " after the deadline, with ",
                     FormatCount(static_cast<int64_t>(late.size()), "node"),
                     " still to do then"),
        absl::StrCat("move the deadline to ", FormatTimestamp(end)));
    const auto fix = FindBudgetFix(
        [&](const Unit& unit) { return deadline - unit.duration(); }, refusal);
    if (fix) absl::StrAppend(refusal.mutable_fix(), ", or ", *fix);
    *plan_.add_late() = std::move(refusal);
  }

  void ReportMissedDueTimes() {
    std::vector<NodeId> nodes;
    absl::Time first = absl::InfiniteFuture();
    absl::Duration delay;
    for (const Unit& unit : schedule_.units) {
      if (unit.is_fixed || !MissesDueTime(unit)) continue;
      nodes.append_range(unit.nodes);
      first = std::min(first, unit.due);
      delay = std::max(delay, unit.drain_end() - unit.due);
    }
    if (nodes.empty()) return;
    v1::Refusal refusal = CreateRefusal(
        input_.fleet, nodes, v1::GOOGLE_GOES_FIRST,
        absl::StrCat("Google starts the maintenance of ",
                     FormatCount(std::ssize(nodes), "node"), " from ",
                     FormatTimestamp(first), ", up to ",
                     FormatShortDuration(delay), " before they can be drained"),
        "");
    const auto fix = FindBudgetFix(
        [](const Unit& unit) { return unit.due - unit.grace; }, refusal);
    refusal.set_fix(fix.value_or(DescribeTimeFix(delay)));
    const auto names =
        ListStoppedWorkloads(input_, schedule_.exemptions, nodes);
    refusal.mutable_workloads()->Add(names.begin(), names.end());
    *plan_.add_late() = std::move(refusal);
  }

  // The workloads with a pod that an outage evicts before the node's event, and
  // that the scheduler could then place on the node.
  absl::btree_set<std::string> ListArrivingWorkloads(NodeId id) const {
    const Workloads& workloads = input_.workloads;
    const Node& node = input_.fleet.node(id);
    const std::optional<Resources> free = ComputeFreeCapacity(
        input_.budgets, id, {}, PlacementCertainty::kBestEffort);
    if (!free) return {};
    absl::btree_set<std::string> names;
    for (const Unit& unit : schedule_.units) {
      if (unit.start >= node.maintenance->start) continue;
      for (const PodId pod : input_.PodsOn(unit.nodes)) {
        const PodClassification& classification = workloads.pod(pod);
        if (classification.live() && free->Covers(classification.requests) &&
            Admits(node, input_.fleet.pod(pod))) {
          names.insert(workloads.workload(classification.workload).name);
        }
      }
    }
    return names;
  }

  // Google starts the event of a node outside the plan without a drain. That
  // matters if it starts before the plan ends, and kills a pod of a workload
  // that the plan disrupts, which is on the node or may be scheduled there.
  void ReportUnplannedEvents() {
    const Fleet& fleet = input_.fleet;
    NodeSet planned = input_.diagnostics.blocked_nodes;
    for (const Unit& unit : schedule_.units)
      InsertNodes(planned, unit.maintained);
    absl::btree_set<std::string> disrupted;
    for (const v1::WorkloadImpact& workload : plan_.workloads())
      disrupted.insert(workload.name());
    const absl::Time end = FromProto(plan_.end());
    std::vector<NodeId> nodes;
    absl::btree_set<std::string> at_risk;
    absl::Time first = absl::InfiniteFuture();
    for (const NodeId id : fleet.SortedByName(fleet.nodes() - planned)) {
      const Node& node = fleet.node(id);
      if (!node.pending() || node.maintenance->start >= end) continue;
      auto names = ListStoppedWorkloads(input_, schedule_.exemptions, {id});
      absl::erase_if(names, [&](const std::string& name) {
        return !disrupted.contains(name);
      });
      // One node is enough to fail the plan, and the search visits every
      // planned pod.
      if (names.empty() && nodes.empty()) names = ListArrivingWorkloads(id);
      if (names.empty()) continue;
      at_risk.insert(names.begin(), names.end());
      nodes.push_back(id);
      first = std::min(first, node.maintenance->start);
    }
    if (nodes.empty()) return;
    v1::Refusal refusal = CreateRefusal(
        fleet, nodes, v1::GOOGLE_GOES_FIRST,
        absl::StrCat("Google starts the maintenance of ",
                     FormatCount(std::ssize(nodes), "node"),
                     " outside this plan from ", FormatTimestamp(first),
                     ", before the plan ends and with pods of its "
                     "workloads on them or able to move there"),
        "select them too and stop skipping them, so that they are drained "
        "first; or cordon them");
    refusal.mutable_workloads()->Add(at_risk.begin(), at_risk.end());
    *plan_.add_late() = std::move(refusal);
  }

  // A unit with awaited pods goes down undrained at its due time, unless they
  // end first. No budget may depend on their ending.
  void ReportUnsafeWaits() {
    if (!input_.workloads.has_awaited_pods()) return;
    std::vector<NodeId> nodes;
    for (const Unit& unit : schedule_.units) {
      if (unit.due != absl::InfiniteFuture() &&
          !schedule_.exemptions.ListAwaited(input_, unit.nodes).empty()) {
        nodes.append_range(unit.nodes);
      }
    }
    Demand demand;
    for (const BudgetDemand& entry : input_.budgets.ComputeDemand(nodes)) {
      if (!input_.budgets[entry.budget].counts_nodes()) demand.push_back(entry);
    }
    const auto excess = FindExcess(input_.budgets, demand);
    if (!excess) return;
    const std::string& budget = input_.budgets[excess->budget].name;
    v1::Refusal refusal = CreateRefusal(
        input_.fleet, nodes, v1::GOOGLE_GOES_FIRST,
        absl::StrCat(
            "unless the pods that are waited for end in time, Google takes ",
            FormatCount(std::ssize(nodes), "node"),
            " undrained, which can break ", budget),
        "plan again once those pods have ended; a run still takes each node as "
        "they do",
        /*permanent=*/false);
    refusal.set_budget(budget);
    *plan_.add_late() = std::move(refusal);
  }

  const WriterInput& input_;
  const Schedule& schedule_ = input_.schedule;
  const std::vector<int>& allowances_ = schedule_.timeline.allowances();
  v1::Plan& plan_;
};

}  // namespace

void WriteLateness(const WriterInput& input, v1::Plan& plan) {
  LatenessWriter(input, plan).Write();
}

}  // namespace hostwave
