#ifndef HOSTWAVE_LIB_VERIFIER_CHECKS_H_
#define HOSTWAVE_LIB_VERIFIER_CHECKS_H_

#include "verifier/budget_table.h"
#include "verifier/resolved_plan.h"
#include "verifier/verification_input.h"

namespace hostwave::verifier {

// The inputs of every check, and the collector that it reports to.
struct CheckContext {
  const VerificationInput& input;
  const ResolvedPlan& plan;
  const BudgetTable& budgets;
  ViolationCollector& violations;
  const Fleet& fleet = input.fleet;
  const Workloads& workloads = input.workloads;
  const v1::Policy& policy = input.policy;
};

// Each due node is planned, blocked or exempt, and no other node is planned.
void CheckCoverage(const CheckContext& context);
// No task takes only a part of a hardware unit.
void CheckHardwareUnits(const CheckContext& context);
// No gang stops twice if all its nodes could be maintained at once.
void CheckGangs(const CheckContext& context);
// No budget is exceeded at any time.
void CheckBudgets(const CheckContext& context);
// Each pod on a planned node can be stopped, or is awaited.
void CheckPods(const CheckContext& context);
// Each moved pod can run on its destination, and fits there.
void CheckMoves(const CheckContext& context);
// Tasks are long enough, within the calendar's open intervals, and in order.
void CheckTimes(const CheckContext& context);
// `late` lists every node that misses the deadline or its due time.
void CheckDeadlines(const CheckContext& context);
// Each selected pool is upgraded once and safely, or is validly refused.
void CheckUpgrades(const CheckContext& context);

// Whether the version of `node` differs from `upgrade.to_version`.
bool NeedsUpgrade(const Node& node, const v1::Upgrade& upgrade);

}  // namespace hostwave::verifier

#endif  // HOSTWAVE_LIB_VERIFIER_CHECKS_H_
