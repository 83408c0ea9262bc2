#ifndef HOSTWAVE_LIB_VERIFIER_VERIFICATION_INPUT_H_
#define HOSTWAVE_LIB_VERIFIER_VERIFICATION_INPUT_H_

#include <algorithm>
#include <iterator>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "hostwave/fleet.h"
#include "hostwave/v1/budget.pb.h"
#include "policy/calendar.h"
#include "policy/rules.h"
#include "workload/workloads.h"

namespace hostwave::verifier {

// The properties of a fleet under a request, independent of the plan's tasks.
class VerificationInput {
 public:
  // The arguments must outlive it.
  VerificationInput(const Fleet& fleet, const Rules& rules,
                    const Calendar& calendar, const NodeSet& selected,
                    absl::Time now);

  // A hardware unit's id is one of its nodes. So is the id of a component,
  // which is a set of hardware units that gangs connect.
  NodeId GetUnitId(NodeId node) const { return unit_ids_[node]; }
  NodeId GetComponentId(NodeId node) const { return component_ids_[node]; }
  size_t GetUnitSize(NodeId node) const { return unit_sizes_[unit_ids_[node]]; }

  bool IsDown(NodeId node) const { return down_nodes_.Contains(node); }
  // It has an event that has not begun, or none and `assume_pending` is set.
  bool IsPending(NodeId node) const;
  // Its event has not begun and cannot be rescheduled.
  bool IsFixed(NodeId node) const { return fixed_nodes_.Contains(node); }
  // When Google starts its maintenance untriggered, or the infinite future.
  absl::Time GetDueTime(NodeId node) const;
  // Whether `reason` holds for `node`, and exempts it from maintenance.
  bool IsExempt(v1::Reason reason, NodeId node) const;
  // It has an event, or is selected and assumed to have one, and is not exempt.
  bool NeedsMaintenance(NodeId node) const;
  // It has no pod data, and the strategy of its pool is not PARALLEL.
  bool NeedsBatchLimit(NodeId node) const;

  const Fleet& fleet;
  const Rules& rules;
  const v1::Policy& policy = rules.policy();
  const Calendar& calendar;
  const NodeSet& selected;
  const absl::Time now;
  const Workloads workloads{fleet, rules};
  absl::flat_hash_set<absl::string_view> selected_pools;

 private:
  void FindComponents();

  NodeSet down_nodes_;
  NodeSet fixed_nodes_;
  std::vector<NodeId> unit_ids_;
  std::vector<size_t> unit_sizes_;
  std::vector<NodeId> component_ids_;
};

std::vector<NodeId> FilterNodes(const auto& nodes, auto predicate) {
  std::vector<NodeId> matches;
  std::ranges::copy_if(nodes, std::back_inserter(matches), predicate);
  return matches;
}

}  // namespace hostwave::verifier

#endif  // HOSTWAVE_LIB_VERIFIER_VERIFICATION_INPUT_H_
