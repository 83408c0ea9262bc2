// The planning stages, in order. Each takes a read-only PlanningInput, and its
// result extends that of the previous stage.

#ifndef HOSTWAVE_LIB_PLANNER_STAGES_H_
#define HOSTWAVE_LIB_PLANNER_STAGES_H_

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/functional/function_ref.h"
#include "planner/planning_input.h"
#include "planner/timeline.h"
#include "planner/unit.h"

namespace hostwave {

using Refusals = google::protobuf::RepeatedPtrField<v1::Refusal>;

// Collects the refusals and notes of the planning stages, in order.
struct Diagnostics {
  // Records that `nodes` cannot go down. If `refusal` names no workload, it
  // gets those that would lose a pod.
  void BlockNodes(const PlanningInput& input, const PodExemptions& exemptions,
                  absl::Span<const NodeId> nodes, v1::Refusal refusal) {
    InsertNodes(blocked_nodes, nodes);
    if (refusal.workloads().empty()) {
      const auto names = ListStoppedWorkloads(input, exemptions, nodes);
      refusal.mutable_workloads()->Add(names.begin(), names.end());
    }
    blocked.Add(std::move(refusal));
  }

  bool IsBlocked(const Unit& unit) const {
    return blocked_nodes.Contains(unit.nodes[0]);
  }

  void EraseBlockedUnits(std::vector<Unit>& units) const {
    std::erase_if(units, [&](const Unit& unit) { return IsBlocked(unit); });
  }

  // Excludes the nodes of which only the upgrade is blocked.
  NodeSet blocked_nodes;
  Refusals blocked;
  Refusals left_out;
  std::vector<std::string> notes;
  // The nodes that were added to the selection, by the reason for adding them.
  absl::btree_map<std::string, std::vector<NodeId>> added_nodes;
};

// The result of stage 1: what is to be maintained and upgraded.
struct Scope {
  // The nodes of every unit and every upgrade.
  NodeSet CollectDisruptedNodes() const {
    return CollectNodes(units) | CollectNodes(upgrades);
  }

  std::vector<PoolUpgrade> upgrades;
  // Initially the hardware units that are due, sorted by name.
  std::vector<Unit> units;
};

Scope FindScope(const PlanningInput& input, Diagnostics& diagnostics);

// The result of stage 2: `units` are now merged and measured.
struct UnitSet : Scope {
  // On the nodes that stay up, after the moves in `exemptions`.
  CapacityIndex capacity;
  PodExemptions exemptions;
  PodSet stranded_pods;  // See stranding.cc.
  // Whether any node waits for another's fixed event, so that a job stops once.
  bool has_deferred_units = false;
  // A node of the unit that was left unmerged so that it can be the canary.
  std::optional<NodeId> canary_candidate;
};

// Blocks the hardware units that cannot go down, and merges the others by gang
// and by pool.
UnitSet FormUnits(const PlanningInput& input, Scope scope,
                  Diagnostics& diagnostics);

// The step of FormUnits that finds capacity for the pods of externally cordoned
// nodes, and blocks each hardware unit that would strand a job, a whole
// workload or more than a budget allows. `disrupted` has the nodes of all units
// and upgrades.
void ReserveForCordonedNodes(const PlanningInput& input,
                             const NodeSet& disrupted, UnitSet& unit_set,
                             Diagnostics& diagnostics);

// The step of FormUnits that merges the units of each gang, as far as the
// budgets allow.
void MergeUnitsByGang(const PlanningInput& input, UnitSet& unit_set);

// A job whose nodes go down at several times may stay stopped from the first to
// the last. This takes its demand out of those units, and reserves it in
// `budgets`, the tracker of `input`, for the entire plan.
void ReserveForSplitJobs(const PlanningInput& input, UnitSet& unit_set,
                         BudgetTracker& budgets, Diagnostics& diagnostics);

// The result of stage 3: the units and upgrades have start times, and `units`
// excludes blocked ones.
struct Schedule : UnitSet {
  Timeline timeline;
  int min_wave_count = 0;       // No plan can have fewer waves.
  std::string limiting_budget;  // The one that sets `min_wave_count`, if any.
  // The nodes of the units whose relocated pods, or whose stranded pods, could
  // not be booked. The schedule is valid only if both are empty.
  NodeSet relocation_conflicts;
  NodeSet stranding_conflicts;
};

// Sets the start of every unit and upgrade, and blocks those that have none.
Schedule MakeSchedule(const PlanningInput& input, UnitSet unit_set,
                      Diagnostics& diagnostics);

// The step of MakeSchedule that books the demand of relocated and stranded pods
// after the end of their unit, and sets both sets of conflicts.
void BookDisplacedPods(const PlanningInput& input, Schedule& schedule);

// Plans again with the given increases, and returns how many nodes are then
// late for the given reason.
using LateNodeCounter =
    absl::FunctionRef<int(const BudgetIncreases&, v1::Reason)>;

// The read-only input of stage 4, the only one that writes the plan.
struct WriterInput : PlanningInput {
  const Schedule& schedule;
  const Diagnostics& diagnostics;
  LateNodeCounter count_late_nodes;
};

// Returns a plan with only its request, tasks, waves and diagnostics.
v1::Plan WriteTasks(const WriterInput& input);

// These complete the result of WriteTasks. Each reads what those above it
// wrote.

// The cost, and the worst case of each workload and budget.
void WriteImpact(const WriterInput& input, v1::Plan& plan);
// The sizing, and the nodes that are late.
void WriteLateness(const WriterInput& input, v1::Plan& plan);
// What the input showed, the assumptions, the nodes left out, and the summary.
void WriteNotes(const WriterInput& input, v1::Plan& plan);

void AddNote(v1::Plan& plan, std::string text, std::string command = "");

// A node that several refusals name counts once.
int CountNodes(const Refusals& refusals);

// These two update `overrides` where the result of a planning pass contradicts
// them, and return true if the pass must be repeated.

// Revises the per-node upgrades, and the handling of externally cordoned nodes.
bool ReviseFromSchedule(const PlanningInput& input, const Schedule& schedule,
                        PlanningOverrides& overrides);

// Revises the widened default budgets and the expiring pools. `plan` is the
// result of WriteTasks.
bool ReviseFromTasks(const PlanningInput& input, const Schedule& schedule,
                     const v1::Plan& plan, PlanningOverrides& overrides);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_PLANNER_STAGES_H_
