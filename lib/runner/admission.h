#ifndef HOSTWAVE_LIB_RUNNER_ADMISSION_H_
#define HOSTWAVE_LIB_RUNNER_ADMISSION_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "runner/admission_checks.h"

namespace hostwave::run {

// Starts the waiting units that pass their checks and fit the budgets.
class Admission {
 public:
  Admission(const Context& context, Workflows& workflows, AdmissionQueue& queue,
            BudgetHolds& holds)
      : context_(context),
        rebalance_(workflows.rebalance),
        queue_(queue),
        holds_(holds),
        checks_(context, workflows, queue, holds) {}

  void SetGate(bool is_open) { checks_.SetGate(is_open); }
  // Checks a waiting unit, and makes it a candidate if it is ready.
  void Reconcile(UnitState& unit);
  void AdmitCandidates();
  // After `stall_timeout`: makes every rejected unit a candidate, and allows
  // any safe way to start one.
  void OnStall();

 private:
  void TryCandidates();
  void TryOutage(UnitState& unit);
  bool MayNarrowRound(const UnitState& unit,
                      const LiveLedger::BudgetUsage* exceeded);
  void TryRound(UnitState& unit);
  bool TryRebalance(UnitState& unit);
  std::optional<std::string> FindBudgetOfEarlierUnit(
      const UnitState& unit, const BudgetUsages& usages);
  std::optional<std::string> FindBudgetOfUrgentUnit(const UnitState& unit,
                                                    const BudgetUsages& usages);
  // Refuses the unit if another has priority on one of its budgets.
  bool YieldBudget(UnitState& unit, const BudgetUsages& usages);
  std::vector<int> FindGangPeers(const UnitState& unit);
  void StartUnit(UnitState& unit, const v1::Admission& admission,
                 BudgetUsages usages);

  const Context& context_;
  Rebalance& rebalance_;
  AdmissionQueue& queue_;
  BudgetHolds& holds_;
  AdmissionChecks checks_;
  // For each unit whose round exceeds a budget: when it may be narrowed.
  PerUnit<absl::Time> narrow_times_;
  absl::flat_hash_set<GangId> visited_gangs_;  // In this AdmitCandidates call.
  bool is_stalled_ = false;
};

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_ADMISSION_H_
