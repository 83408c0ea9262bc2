#ifndef HOSTWAVE_LIB_RUNNER_ADMISSION_CHECKS_H_
#define HOSTWAVE_LIB_RUNNER_ADMISSION_CHECKS_H_

#include <optional>
#include <string>

#include "runner/budget_holds.h"
#include "runner/unit_lifecycle.h"

namespace hostwave::run {

// The checks that a waiting unit must pass before its budgets are consulted.
class AdmissionChecks {
 public:
  AdmissionChecks(const Context& context, const Workflows& workflows,
                  AdmissionQueue& queue, const BudgetHolds& holds)
      : context_(context),
        workflows_(workflows),
        queue_(queue),
        holds_(holds) {}

  // Recomputes the unit's AdmissionState, and returns true if it is kReady.
  // Finishes a unit that has nothing left to do.
  bool CheckReady(UnitState& unit);
  // Moves a kReady unit to kDeferred if it should go last.
  bool TryDefer(UnitState& unit);
  // While the gate is closed, no unit becomes kReady.
  void SetGate(bool is_open);

 private:
  // Moves the unit to kBlocked, and returns false: its check has failed.
  bool Block(UnitState& unit, const std::string& reason) {
    queue_.Wait(unit, AdmissionState::kBlocked, reason);
    return false;
  }
  bool CheckPredecessors(UnitState& unit);
  bool CheckStartTime(UnitState& unit, const MaintenanceEvents& events);
  std::optional<std::string> FindBlocker(const UnitState& unit,
                                         const MaintenanceEvents& events);

  const Context& context_;
  const Workflows& workflows_;
  AdmissionQueue& queue_;
  const BudgetHolds& holds_;
  bool is_gate_open_ = true;
};

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_ADMISSION_CHECKS_H_
