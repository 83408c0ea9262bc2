#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "diagnose/rule.h"

namespace hostwave {
namespace {

constexpr auto kError = v1::Finding::ERROR;
constexpr auto kWarning = v1::Finding::WARNING;
constexpr auto kInfo = v1::Finding::INFO;
constexpr unsigned kNeedsBoundPods = kNeedsNodes | kNeedsPods;

// Runs `check` on each element of the list that `get_list` returns.
template <auto get_list, auto check>
RuleFindings CheckEach(const CheckContext& context) {
  RuleFindings findings;
  for (const auto& element : (context.*get_list)()) {
    if (RuleResult finding = check(context, element))
      findings.push_back(*std::move(finding));
  }
  return findings;
}
template <AppRule* check>
constexpr FleetRule* kPerApp = CheckEach<&CheckContext::apps, check>;
template <AppRule* check>
constexpr FleetRule* kPerModel = CheckEach<&CheckContext::models, check>;
template <PoolRule* check>
constexpr FleetRule* kPerPool = CheckEach<&CheckContext::pools, check>;

constexpr CheckRule kRules[] = {
    {"Protection", "graceful-termination-off", kWarning,
     kNeedsNodes | kNeedsConfigMap, CheckGracefulTermination,
     "GKE will not evict pods before a host stops. It is off by default from "
     "1.33.5-gke.2469000 and 1.34.1-gke.2037001."},
    {"Protection", "grace-period-short", kWarning, kNeedsPods,
     kPerApp<CheckShortGracePeriod>,
     "A job on accelerators has 30 seconds or less to checkpoint."},
    {"Protection", "grace-period-long", kWarning, kNeedsBoundPods,
     kPerApp<CheckLongGracePeriod>,
     "A pod's grace period is over 60 minutes, the longest notice that a host "
     "gets."},
    {"Protection", "opportunistic-maintenance-off", kInfo,
     kNeedsNodes | kNeedsPools, kPerPool<CheckOpportunisticMaintenance>,
     "A pool could have its idle hosts maintained by GKE, and does not."},
    {"Protection", "serving-without-pdb", kWarning, kNeedsPods | kNeedsPdbs,
     kPerApp<CheckMissingPdb>,
     "No PodDisruptionBudget selects a replicated workload on accelerators."},
    {"Protection", "pdb-never-allows", kError, kNeedsBoundPods | kNeedsPdbs,
     CheckBlockingPdbs,
     "A PodDisruptionBudget over pods on accelerator nodes refuses a drain "
     "even when all are healthy, or Kubernetes cannot compute it."},
    {"Protection", "pdb-overlap", kError, kNeedsBoundPods | kNeedsPdbs,
     CheckOverlappingPdbs,
     "Two PodDisruptionBudgets select one pod on an accelerator node, so the "
     "eviction API always refuses it."},
    {"Protection", "pdb-selects-nothing", kWarning, kNeedsPods | kNeedsPdbs,
     CheckUnusedPdbs, "A PodDisruptionBudget selects no pod."},
    {"Protection", "replicas-in-one-unit", kWarning, kNeedsBoundPods,
     kPerModel<CheckUnitSpread>,
     "Every replica of a model is on one node, or on nodes that go down "
     "together. A model is a group of a policy's floor, or else a workload."},
    {"Protection", "single-replica", kInfo, kNeedsBoundPods,
     kPerModel<CheckSingleReplica>, "A model has one replica."},
    {"Protection", "tolerates-termination", kWarning, kNeedsBoundPods,
     kPerApp<CheckTerminationToleration>,
     "A workload tolerates the taint of a node that is about to stop."},
    {"Protection", "no-controller", kWarning, kNeedsBoundPods,
     kPerApp<CheckMissingController>,
     "Nothing would bring back a pod on an accelerator node."},
    {"Protection", "group-restart-limit", kWarning,
     kNeedsBoundPods | kNeedsLeaderWorkerSets, kPerApp<CheckGroupRestartLimit>,
     "A LeaderWorkerSet on accelerator nodes sets `maxGroupRestarts`, which "
     "the loss of a worker's host counts against."},
    {"Protection", "eviction-responders-bypassed", kWarning, kNeedsBoundPods,
     kPerApp<CheckEvictionResponders>,
     "A pod on an accelerator node lists `evictionResponders`, which hostwave "
     "does not call."},

    {"Placement", "untainted-accelerators", kWarning, kNeedsNodes,
     kPerPool<CheckAcceleratorTaints>,
     "A pool's GPU or TPU nodes have no persistent taint that keeps pods off."},
    {"Placement", "cpu-pods-on-accelerators", kWarning, kNeedsBoundPods,
     kPerApp<CheckCpuPodPlacement>,
     "A workload requests no accelerator, and runs on accelerator nodes."},
    {"Placement", "cpu-pods-may-land", kInfo, kNeedsBoundPods,
     kPerApp<CheckCpuPodConstraints>,
     "A workload requests no accelerator, and could be put on such nodes."},

    {"Capacity", "training-on-independent-hosts", kInfo,
     kNeedsBoundPods | kNeedsPools | kNeedsReservations,
     kPerApp<CheckIndependentHosts>,
     "A coupled job spans hosts that Google maintains at different times."},
    {"Capacity", "serving-in-one-domain", kWarning,
     kNeedsBoundPods | kNeedsReservations, kPerModel<CheckDomainSpread>,
     "Every replica of a model is in one block with grouped maintenance."},
    {"Capacity", "no-spare-host", kWarning, kNeedsNodes | kNeedsReservations,
     CheckFullReservations, "A reservation in all-capacity mode is full."},
    {"Capacity", "surge-without-room", kWarning,
     kNeedsNodes | kNeedsPools | kNeedsReservations,
     kPerPool<CheckSurgeCapacity>,
     "A pool upgrades only by adding nodes, and its reservation is full."},
    {"Capacity", "long-job-on-spot", kWarning, kNeedsBoundPods,
     kPerApp<CheckSpotJob>,
     "A job has run for an hour or more on Spot accelerator nodes."},
    {"Capacity", "job-near-node-end", kWarning, kNeedsBoundPods,
     kPerApp<CheckNodeExpiry>,
     "A job has run for an hour or more on a flex-start node that has less "
     "than a day left."},

    {"Batch", "retries-too-few", kWarning, kNeedsBoundPods | kNeedsJobs,
     kPerApp<CheckRetryLimit>,
     "One disruption would fail a Job or JobSet permanently."},
    {"Batch", "job-not-suspendable", kWarning, kNeedsBoundPods,
     kPerApp<CheckUnsuspendableJob>,
     "A job on accelerator nodes, such as a Volcano Job or an Argo step, would "
     "lose its progress if it were evicted, so it blocks its nodes until it "
     "ends."},
    {"Batch", "autoscaler-may-evict", kWarning, kNeedsBoundPods | kNeedsPools,
     kPerApp<CheckAutoscalerEviction>,
     "A job has run for an hour or more in a pool that autoscales, and is not "
     "marked as unsafe to evict."},
    {"Batch", "auto-upgrade-over-training", kWarning,
     kNeedsBoundPods | kNeedsPools, CheckAutoUpgrade,
     "GKE may upgrade a pool under a coupled or long job: no maintenance "
     "exclusion is active."},

    {"Due", "due-too-soon", kError, kNeedsBoundPods | kNeedsPdbs, CheckDueTimes,
     "Google will start a maintenance before the policy's plan can drain the "
     "nodes, or no plan can drain them at all."},
    {"Due", "other-maintenance", kWarning, kNeedsNodes,
     CheckLifecycleConditions,
     "Another tool has set the condition `MaintenancePlanned`, "
     "`DrainInProgress` or `MaintenanceInProgress` on an accelerator node that "
     "the policy does not skip."},
};

constexpr char kIntroduction[] = R"(# The rules of `hostwave check`

<!-- Made from lib/diagnose/rule_table.cc. To update it, run
     HOSTWAVE_UPDATE_DOCS=1 build/release/bin/diagnose_test -->

[diagnosis.md](diagnosis.md) says how to run the checks and silence them. Only an
error makes the command exit with 1. No rule about a workload reports DaemonSets,
static pods, KAI's GPU reservation pods, or the namespaces that GKE manages.

No rule about a PodDisruptionBudget reports one that a Slurm operator uses as a
handshake (Slinky's, Soperator's, or one in the policy's `handshake_budgets`).
Such a budget allows no eviction by design, and releases a pod once its node is
cordoned and its jobs have ended.
)";

}  // namespace

absl::Span<const CheckRule> GetCheckRules() { return kRules; }

std::string FormatRuleReference() {
  std::string page = kIntroduction;
  absl::string_view group;
  for (const CheckRule& rule : kRules) {
    if (std::exchange(group, rule.group) != rule.group) {
      absl::StrAppend(
          &page, "\n## ", group,
          "\n\n| Rule | Severity | What it finds |\n|---|---|---|\n");
    }
    absl::StrAppend(
        &page, "| `", rule.name, "` | ",
        absl::AsciiStrToLower(v1::Finding::Severity_Name(rule.severity)), " | ",
        rule.description, " |\n");
  }
  return page;
}

}  // namespace hostwave
