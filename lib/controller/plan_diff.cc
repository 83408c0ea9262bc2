#include "hostwave/plan_diff.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "base/status.h"
#include "base/text.h"
#include "hostwave/plan.h"
#include "hostwave/select.h"
#include "planner/planning_input.h"
#include "policy/rules.h"
#include "runner/records.h"
#include "runner/unit_loader.h"
#include "runner/unit_queries.h"
#include "workload/hardware_units.h"
#include "workload/host_state.h"
#include "workload/job_name.h"
#include "workload/workloads.h"

namespace hostwave {
namespace {

using run::UnitState;
using NameSet = absl::flat_hash_set<std::string>;

bool HasEvent(const Node* node) {
  return node != nullptr && (node->maintenance || node->maintenance_active);
}

class PlanComparison {
 public:
  // The arguments must outlive it.
  PlanComparison(const Fleet& fleet, const v1::Plan& plan, const Rules& rules,
                 const run::UnitStore& units)
      : fleet_(fleet), plan_(plan), rules_(rules), units_(units) {}

  void FindUnlistedWorkloads(PlanDiff& diff) const {
    const Workloads workloads(fleet_, rules_);
    const NameSet listed = CollectListedWorkloads();
    NameSet awaited_pods;
    for (const v1::Task& task : plan_.tasks())
      awaited_pods.insert(task.waits_for().begin(), task.waits_for().end());
    std::set<std::string> jobs;
    std::set<std::string> services;
    for (const NodeId node : FindNodesToDrain().ids()) {
      for (const PodId id : fleet_.PodsOn(node)) {
        const PodClassification& pod = workloads.pod(id);
        // A fragile pod blocks its node, which is a violation.
        if (!pod.live() || (pod.kind == PodKind::kFragile &&
                            !rules_.policy().allow_pod_loss())) {
          continue;
        }
        const WorkloadId workload = pod.gang == kNone
                                        ? pod.workload
                                        : workloads.gang(pod.gang).workload;
        const std::string& name = workloads.workload(workload).name;
        if (listed.contains(name) ||
            awaited_pods.contains(QualifyName(fleet_.pod(id))))
          continue;
        (pod.kind == PodKind::kServing ? services : jobs).insert(name);
      }
    }
    diff.unlisted_jobs.assign_range(jobs);
    diff.unlisted_services.assign_range(services);
  }

  std::vector<std::string> ListNewlyDueNodes(absl::Time now) const {
    v1::Selection selection = plan_.request().selection();
    if (selection.ByteSizeLong() == 0) selection.set_accelerators(true);
    // Verify reports a selection that does not fit the fleet.
    const NodeSet selected = Select(fleet_, selection, now).value_or(NodeSet());
    NodeSet covered;
    for (const UnitState& unit : units_) {
      if (!unit.is_pending()) continue;
      for (const v1::NodeProgress& node : unit.record().nodes()) {
        if (node.maintain()) InsertHardwareUnit(node.name(), covered);
      }
    }
    for (const v1::Refusal& refusal : plan_.blocked()) {
      for (const std::string& name : refusal.nodes())
        InsertHardwareUnit(name, covered);
    }
    std::vector<std::string> names;
    for (const NodeId id : fleet_.SortedByName(selected - covered)) {
      const Node& node = fleet_.node(id);
      if (node.pending() && !FindExclusionReason(rules_, node))
        names.push_back(node.name);
    }
    return names;
  }

  std::vector<std::string> ListObsoleteNodes() const {
    std::unordered_set<std::string> planned_without_event;
    for (const v1::Task& task : plan_.tasks())
      planned_without_event.insert_range(task.assumed_nodes());
    for (const v1::Addition& addition : plan_.added())
      planned_without_event.insert_range(addition.nodes());
    std::set<std::string> names;
    for (const UnitState& unit : units_) {
      if (!unit.is_waiting() || !unit.is_pending()) continue;
      for (const v1::NodeProgress& planned : unit.record().nodes()) {
        if (!planned.maintain() || planned.triggered()) continue;
        const Node* node = run::FindNode(fleet_, planned.name());
        if (node == nullptr ||
            (!HasEvent(node) && !planned_without_event.contains(node->name))) {
          names.insert(planned.name());
        }
      }
    }
    return {names.begin(), names.end()};
  }

  std::vector<v1::Violation> ListViolations() const {
    const absl::StatusOr<v1::Verification> verification = Verify(fleet_, plan_);
    if (!verification.ok()) {
      v1::Violation violation;
      violation.set_kind(v1::Violation::MALFORMED);
      violation.set_message(std::string(verification.status().message()));
      return {std::move(violation)};
    }
    std::vector<v1::Violation> violations(std::from_range,
                                          verification->violations());
    if (std::ranges::none_of(units_, [](const UnitState& unit) {
          return unit.is_held() || (unit.is_done() && !unit.is_inherited);
        })) {
      return violations;
    }
    const auto is_waiting_node = [&](const std::string& name) {
      return std::ranges::any_of(units_.FindByNode(name), [](const auto* unit) {
        return unit->is_waiting() && unit->is_pending();
      });
    };
    std::erase_if(violations, [&](const v1::Violation& violation) {
      return (violation.kind() != v1::Violation::POD_BLOCKS &&
              violation.kind() != v1::Violation::SPLIT_UNIT) ||
             std::ranges::none_of(violation.nodes(), is_waiting_node);
    });
    return violations;
  }

 private:
  // The runner extends a unit to the nodes that have joined its hardware.
  void InsertHardwareUnit(const std::string& name, NodeSet& nodes) const {
    const std::optional<NodeId> id = fleet_.FindNode(name);
    if (!id || nodes.Contains(*id)) return;
    for (const NodeId member : FindHardwareUnit(fleet_, rules_, *id))
      nodes.Insert(member);
  }

  bool WillDrain(const UnitState& unit) const {
    if (!unit.is_pending()) return false;
    if (!unit.is_waiting()) return unit.phase() < v1::Unit::CHECKING;
    return run::NeedsUpgrade(fleet_, unit) ||
           std::ranges::any_of(unit.record().nodes(), [&](const auto& node) {
             return node.maintain() &&
                    HasEvent(run::FindNode(fleet_, node.name()));
           });
  }

  NodeSet FindNodesToDrain() const {
    NodeSet nodes;
    NodeSet upgraded_nodes;
    for (const UnitState& unit : units_) {
      if (!WillDrain(unit)) continue;
      for (const run::UnitNode& member : run::ListUnitNodes(fleet_, unit)) {
        if (run::DrainsHardwareUnit(unit, member))
          InsertHardwareUnit(member.node.name, nodes);
        if (!unit.in_service()) upgraded_nodes.Insert(member.id);
      }
      for (const v1::UpgradeProgress& state : unit.record().upgrades()) {
        if (run::IsPerNode(state) || !run::NeedsUpgrade(fleet_, unit, state))
          continue;
        for (const NodeId id :
             run::ListPoolNodesToDisrupt(fleet_, unit, state.upgrade()))
          upgraded_nodes.Insert(id);
      }
    }
    return nodes | upgraded_nodes;
  }

  // The plan's workloads, and the jobs that the run has already stopped.
  NameSet CollectListedWorkloads() const {
    NameSet names;
    for (const v1::WorkloadImpact& workload : plan_.workloads())
      names.insert(workload.name());
    for (const UnitState& unit : units_) {
      for (const v1::WorkloadRef& job : unit.record().jobs())
        names.insert(FormatJobName(job));
    }
    return names;
  }

  const Fleet& fleet_;
  const v1::Plan& plan_;
  const Rules& rules_;
  const run::UnitStore& units_;
};

}  // namespace

absl::StatusOr<PlanDiff> DiffPlan(const Fleet& fleet, const v1::Plan& plan,
                                  const v1::Progress& progress,
                                  absl::Time now) {
  HOSTWAVE_ASSIGN_OR_RETURN(const Rules rules,
                            AddContext("plan", Rules::CompileForPlan(plan)));
  v1::Progress consumed_progress = progress;
  HOSTWAVE_ASSIGN_OR_RETURN(const run::UnitStore units,
                            run::LoadUnits(plan, consumed_progress));
  const PlanComparison comparison(fleet, plan, rules, units);
  PlanDiff diff = {
      .is_resume = progress.plan_digest() == run::ComputePlanDigest(plan) &&
                   progress.state() != v1::RUN_ABORTED,
      .newly_due_nodes = comparison.ListNewlyDueNodes(now),
      .obsolete_nodes = comparison.ListObsoleteNodes(),
      .violations = comparison.ListViolations()};
  comparison.FindUnlistedWorkloads(diff);
  return diff;
}

}  // namespace hostwave
