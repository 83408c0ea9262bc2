#ifndef HOSTWAVE_LIB_VERIFIER_BUDGET_TABLE_H_
#define HOSTWAVE_LIB_VERIFIER_BUDGET_TABLE_H_

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "verifier/resolved_plan.h"
#include "verifier/verification_input.h"

namespace hostwave::verifier {

// A disruption target, which goes down atomically: a node (its NodeId), a gang,
// or a pod in no gang.
using TargetId = int;

struct Budget {
  std::string name;
  const char* unit;  // "node", "pod" or "replica".
  int allowance = 0;
  // The part of `allowance` that was added only to fit a large hardware unit.
  int widening = 0;
};

struct Demand {
  int budget_id;
  int amount;
};

// The verifier's own accounting: every budget, and each target's demand on it.
// A target that is already down reduces the allowance and has no demand.
class BudgetTable {
 public:
  BudgetTable(const VerificationInput& input, const ResolvedPlan& plan);

  const Budget& budget(int id) const { return budgets_[id]; }
  size_t budget_count() const { return budgets_.size(); }
  size_t target_count() const { return demands_.size(); }
  absl::Span<const Demand> demands(TargetId id) const { return demands_[id]; }

  TargetId GetTarget(PodId pod) const;
  // By budget id: the total demand of the distinct elements of `targets`.
  absl::flat_hash_map<int, int> SumDemands(std::vector<TargetId> targets) const;

 private:
  struct ReplicaGroups;

  int AddBudget(std::string name, const char* unit, int allowance);
  // Adds one pod, replica or node of `target` to a budget.
  void AddMember(int budget_id, TargetId target, bool available);
  void AddNodeBudget(std::string name, int limit,
                     absl::Span<const NodeId> nodes);
  void AddCaps();
  void AddBatchSizes(const ResolvedPlan& plan);
  void AddPodBudgets();
  // `pods` is one replica: a gang, or a pod in no gang.
  void GroupReplica(absl::Span<const PodId> pods, bool available,
                    ReplicaGroups& groups) const;
  void AddReplicaBudgets(const ReplicaGroups& groups);

  const VerificationInput& input_;
  const Fleet& fleet_ = input_.fleet;
  const Workloads& workloads_ = input_.workloads;
  const TargetId first_pod_ = fleet_.node_id_limit();
  const TargetId first_gang_ = first_pod_ + fleet_.pod_id_limit();
  std::vector<Budget> budgets_;
  std::vector<absl::InlinedVector<Demand, 2>> demands_;  // By TargetId.
};

}  // namespace hostwave::verifier

#endif  // HOSTWAVE_LIB_VERIFIER_BUDGET_TABLE_H_
