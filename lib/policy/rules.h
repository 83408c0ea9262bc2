#ifndef HOSTWAVE_LIB_POLICY_RULES_H_
#define HOSTWAVE_LIB_POLICY_RULES_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "hostwave/node.h"
#include "hostwave/pod.h"
#include "hostwave/v1/policy.pb.h"

namespace hostwave {
namespace v1 {
class Plan;
}  // namespace v1

// The limits of default budgets that exceed 25%, by budget name.
using WidenedLimits = absl::flat_hash_map<std::string, int>;

// A validated and compiled Policy, with its defaults filled in. Calendar
// handles its times and periods.
class Rules {
 public:
  // An error names the field.
  static absl::StatusOr<Rules> Compile(v1::Policy policy,
                                       WidenedLimits widened_limits = {});
  // The plan's policy, with the default budgets that the plan widens and the
  // workloads that it found Ready.
  static absl::StatusOr<Rules> CompileForPlan(const v1::Plan& plan);

  // With every default filled in, those of `run` too.
  const v1::Policy& policy() const { return policy_; }

  bool IsSkipped(const Node& node) const;
  bool IsOverridden(const Pdb& pdb) const;
  // Whether the PDB's operator releases a pod once its node is cordoned and its
  // jobs have ended. The runner waits for such a PDB; it is not a budget.
  bool IsHandshake(const Pdb& pdb) const;
  bool IsIndependent(const Pod& pod) const;
  // 0 if the default budget of this name is not widened.
  int GetWidenedLimit(absl::string_view budget) const;
  // Whether the workload's pods are known to become Ready when they function.
  bool RequiresReadiness(absl::string_view workload) const {
    return ready_workloads_.contains(workload);
  }
  v1::Strategy GetStrategy(const std::string& pool) const;
  // The duration of the host's outage, without margin.
  absl::Duration GetMaintenanceTime(const Node& node) const;

  // The name of the object's group ("model=llama", "pool serve") under the
  // floor or cap with this index; nullopt if it is in none.
  std::optional<std::string> FindFloorGroup(int floor, const Pod& pod) const;
  std::optional<std::string> FindCapGroup(int cap, const Node& node) const;
  // The same for the entry of `gangs` with this index.
  std::optional<std::string> FindGangName(int rule, const Pod& pod) const;

 private:
  using NameSet = absl::flat_hash_set<std::string>;
  using Selector = std::vector<Requirement>;

  v1::Policy policy_;
  NameSet skipped_nodes_;
  NameSet overridden_pdbs_;
  NameSet handshake_pdbs_;
  WidenedLimits widened_limits_;
  NameSet ready_workloads_;
  std::vector<std::vector<std::string>> gang_labels_;
  Selector skip_selector_;  // Selects nothing if empty, as does the next.
  Selector independent_selector_;
  std::vector<Selector> floor_selectors_;
  std::vector<Selector> cap_selectors_;
};

// The requirement of the PDB's selector that a Slurm operator makes a pod stop
// matching once its node is cordoned and its jobs have ended; otherwise null.
const Requirement* FindHandshakeRequirement(const Pdb& pdb);

// `subject` is the name of a workload or of an application.
std::string FormatDefaultBudgetName(absl::string_view subject);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_POLICY_RULES_H_
