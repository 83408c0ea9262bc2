#ifndef HOSTWAVE_LIB_DIAGNOSE_RULE_H_
#define HOSTWAVE_LIB_DIAGNOSE_RULE_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "diagnose/check_context.h"
#include "hostwave/v1/findings.pb.h"

namespace hostwave {

// A v1::Finding without the name and severity, which come from its CheckRule.
struct RuleFinding {
  std::vector<std::string> objects;
  std::string harm;
  std::string fix;
};
using RuleFindings = std::vector<RuleFinding>;
using RuleResult = std::optional<RuleFinding>;

// A rule checks the whole fleet, or is called once for each app or pool.
using FleetRule = RuleFindings(const CheckContext& context);
using AppRule = RuleResult(const CheckContext& context, const App& app);
using PoolRule = RuleResult(const CheckContext& context,
                            const AcceleratorPool& pool);

// Bit flags for the kinds of object that a rule reads.
enum RequiredInput : unsigned {
  kNeedsNodes = 1,
  kNeedsPods = 2,
  kNeedsPdbs = 4,
  kNeedsJobs = 8,
  kNeedsConfigMap = 16,
  kNeedsPools = 32,
  kNeedsReservations = 64,
  kNeedsLeaderWorkerSets = 128,
};

struct CheckRule {
  absl::string_view group;
  absl::string_view name;
  v1::Finding::Severity severity;
  // RequiredInput flags. The rule runs even if one of these inputs is missing,
  // and is then listed in CheckResult.unchecked.
  unsigned required_inputs;
  FleetRule* check;
  absl::string_view description;  // In Markdown.
};

absl::Span<const CheckRule> GetCheckRules();

// The text of docs/checks.md.
std::string FormatRuleReference();

// The state of graceful termination on `nodes`; Protection.name is not set.
v1::Protection EvaluateGracefulTermination(const Fleet& fleet,
                                           absl::Span<const NodeId> nodes);
// All three protections, for `nodes` and their workloads.
std::vector<v1::Protection> EvaluateProtections(const CheckContext& context,
                                                const NodeSet& nodes);

// protection_rules.cc
FleetRule CheckGracefulTermination;
AppRule CheckShortGracePeriod;
AppRule CheckLongGracePeriod;
PoolRule CheckOpportunisticMaintenance;
AppRule CheckMissingPdb;
AppRule CheckTerminationToleration;
AppRule CheckMissingController;

// budget_rules.cc
FleetRule CheckBlockingPdbs;
FleetRule CheckOverlappingPdbs;
FleetRule CheckUnusedPdbs;

// framework_rules.cc
AppRule CheckGroupRestartLimit;
AppRule CheckUnsuspendableJob;
AppRule CheckEvictionResponders;
FleetRule CheckLifecycleConditions;

// placement_rules.cc
PoolRule CheckAcceleratorTaints;
AppRule CheckCpuPodPlacement;
AppRule CheckCpuPodConstraints;
AppRule CheckSingleReplica;
AppRule CheckUnitSpread;
AppRule CheckDomainSpread;

// capacity_rules.cc
AppRule CheckIndependentHosts;
FleetRule CheckFullReservations;
PoolRule CheckSurgeCapacity;
FleetRule CheckDueTimes;

// batch_rules.cc
AppRule CheckSpotJob;
AppRule CheckNodeExpiry;
AppRule CheckRetryLimit;
AppRule CheckAutoscalerEviction;
FleetRule CheckAutoUpgrade;

// A finding's objects: `subject` unless it is empty, then each of `nodes`.
inline std::vector<std::string> ListObjects(const Fleet& fleet,
                                            const std::string& subject,
                                            absl::Span<const NodeId> nodes) {
  std::vector<std::string> objects;
  if (!subject.empty()) objects.push_back(subject);
  for (const NodeId id : nodes)
    objects.push_back("Node " + fleet.node(id).name);
  return objects;
}

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_DIAGNOSE_RULE_H_
