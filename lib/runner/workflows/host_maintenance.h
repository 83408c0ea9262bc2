#ifndef HOSTWAVE_LIB_RUNNER_WORKFLOWS_HOST_MAINTENANCE_H_
#define HOSTWAVE_LIB_RUNNER_WORKFLOWS_HOST_MAINTENANCE_H_

#include <optional>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "runner/context.h"

namespace hostwave::run {

// Triggers the maintenance of drained hosts, and waits for them to return.
class HostMaintenance {
 public:
  explicit HostMaintenance(const Context& context) : context_(context) {}

  // Reconcile the phases TRIGGERING and AWAY.
  void Trigger(UnitState& unit);
  void AwaitReturn(UnitState& unit);
  // Withdraws the triggers that have had no effect yet. Returns true once none
  // is left.
  bool WithdrawTriggers(UnitState& unit) const;
  // Whether a triggered node is still Ready, but is about to go down.
  bool IsOutageImminent(const UnitState& unit) const;
  // The most significant of the outcomes of the nodes that the unit maintains.
  v1::Unit::Outcome GetOutcome(const UnitState& unit) const;
  void ExtendTimeouts(absl::Duration duration);

 private:
  // The state of a unit in the AWAY phase.
  struct ReturnWait {
    int returned_count = 0;  // The length of the prefix of nodes that are back.
    // Since when the next node has shown no sign of maintenance.
    absl::Time quiet_since = absl::InfiniteFuture();
  };

  v1::Unit::Outcome GetNodeOutcome(const UnitState& unit,
                                   const v1::NodeProgress& baseline) const;
  void EndMaintenance(UnitState& unit);
  bool ClaimReplacement(const UnitState& unit,
                        const v1::NodeProgress& baseline);
  std::optional<std::string> DescribeAbsence(UnitState& unit,
                                             const v1::NodeProgress& baseline);
  std::optional<std::string> DescribeFirstAbsence(UnitState& unit);

  const Context& context_;
  PerUnit<ReturnWait> waits_;
  // The names of removed nodes, and of the new nodes that count as replacing
  // them.
  absl::flat_hash_set<std::string> replaced_nodes_, replacement_nodes_;
};

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_WORKFLOWS_HOST_MAINTENANCE_H_
