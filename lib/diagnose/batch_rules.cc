#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "base/times.h"
#include "diagnose/fixes.h"
#include "diagnose/rule.h"
#include "model/gke_labels.h"

namespace hostwave {
namespace {

// The input has no expected runtime, so a job counts as long by its age.
constexpr absl::Duration kLongJobMinAge = absl::Hours(1);
constexpr absl::Duration kExpiryWarningPeriod = absl::Hours(24);
constexpr absl::Duration kExclusionDuration = absl::Hours(30 * 24);
// The number of disruptions that a suggested backoffLimit tolerates.
constexpr int kToleratedDisruptions = 3;

absl::Duration GetAge(const CheckContext& context, const App& app) {
  const absl::Time observed_at = std::min(
      context.now(), context.fleet().facts().captured.value_or(context.now()));
  absl::Duration age;
  for (const PodId id : app.pods) {
    const Pod& pod = context.fleet().pod(id);
    if (pod.phase == PodPhase::kRunning &&
        pod.created != absl::InfinitePast()) {
      age = std::max(age, observed_at - pod.created);
    }
  }
  return age;
}

// The hosts of `app` that match `predicate`; empty unless it is a long job.
template <typename Predicate>
std::vector<NodeId> FilterLongJobHosts(const CheckContext& context,
                                       const App& app, Predicate predicate) {
  if (!app.is_training() || GetAge(context, app) < kLongJobMinAge) return {};
  std::vector<NodeId> hosts = app.hosts;
  std::erase_if(
      hosts, [&](NodeId id) { return !predicate(context.fleet().node(id)); });
  return hosts;
}

// Whether `job` exceeds its retries if `pod_loss` pods fail at once. Each
// failure counts, unless the limit is per index.
bool ExceedsRetries(const Controller& job, int pod_loss) {
  return job.retries_left && !job.ignores_disruption &&
         *job.retries_left < (job.retries_per_index ? 1 : pod_loss);
}

std::string FormatJobRetryFix(const Controller& job, int pod_loss) {
  const std::string advice = FormatAdvice(
      "In its manifest, with restartPolicy Never, let disruptions go "
      "uncounted:\n  podFailurePolicy: {rules: [{action: Ignore, "
      "onPodConditions: [{type: DisruptionTarget}]}]}");
  if (job.retries_per_index) return advice;
  const int limit = job.retries_used + kToleratedDisruptions * pod_loss;
  return JoinLines(
      {FormatKubectlPatch(
           job.kind, job.ns, job.name,
           absl::StrCat(R"({"spec":{"backoffLimit":)", limit, "}}")),
       advice});
}

constexpr char kJobSetRetryAdvice[] =
    "In its manifest, let disruptions go uncounted. In each Job:\n"
    "  podFailurePolicy: {rules: [{action: FailJob, onPodConditions: [{type: "
    "DisruptionTarget}]}]}\nIn the JobSet:\n"
    "  failurePolicy: {maxRestarts: 3, rules: [{action: "
    "RestartJobSetAndIgnoreMaxRestarts, onJobFailureReasons: "
    "[PodFailurePolicy]}]}";

}  // namespace

RuleResult CheckSpotJob(const CheckContext& context, const App& app) {
  const std::vector<NodeId> spot_hosts =
      FilterLongJobHosts(context, app, [](const Node& node) {
        return node.hardware.provisioning == Provisioning::kSpot;
      });
  if (spot_hosts.empty()) return {};
  return RuleFinding{
      ListObjects(context.fleet(), app.name, spot_hosts),
      absl::StrCat("It has run for ", FormatShortDuration(GetAge(context, app)),
                   " on Spot nodes, which Google may preempt at any time."),
      FormatAdvice("Checkpoint often, or keep it off Spot in its manifest:\n"
                   "  nodeSelector: {",
                   gke_labels::kProvisioning, ": standard}")};
}

RuleResult CheckNodeExpiry(const CheckContext& context, const App& app) {
  absl::Time end = absl::InfiniteFuture();
  const std::vector<NodeId> expiring_hosts =
      FilterLongJobHosts(context, app, [&](const Node& node) {
        if (node.hardware.provisioning != Provisioning::kFlexStart)
          return false;
        end = std::min(end, node.end_of_life);
        return node.end_of_life < context.now() + kExpiryWarningPeriod;
      });
  if (expiring_hosts.empty()) return {};
  return RuleFinding{
      ListObjects(context.fleet(), app.name, expiring_hosts),
      absl::StrCat("It runs on flex-start nodes, the first of which ends at ",
                   FormatTimestamp(end), "."),
      FormatAdvice("Have it checkpoint before then, and request the nodes that "
                   "it will resume on.")};
}

RuleResult CheckRetryLimit(const CheckContext& context, const App& app) {
  if (!app.is_training() || app.hosts.empty()) return {};
  const Fleet& fleet = context.fleet();
  const auto find_controller = [&](const OwnerRef& owner) {
    return fleet.FindController(owner.kind, app.workload->ns, owner.name);
  };
  const Controller* job = find_controller(app.first_pod->controller);
  if (job == nullptr) return {};
  const int pod_loss = context.GetMaxPodLoss(app);
  const Controller* job_set = find_controller(job->controller);
  if (job_set != nullptr && job_set->kind == "JobSet") {
    const int pod_count = std::ranges::count(
        app.pods, job->name,
        [&](PodId id) { return fleet.pod(id).controller.name; });
    // The JobSet restarts only if the disruption fails one of its Jobs.
    if (!ExceedsRetries(*job_set, 1) ||
        !ExceedsRetries(*job, std::min(pod_loss, pod_count)))
      return {};
    return RuleFinding{{app.name},
                       "It has no restart left and its Jobs too few retries, "
                       "so one disruption fails it permanently.",
                       FormatAdvice(kJobSetRetryAdvice)};
  }
  if (job->kind != "Job" || job->controller.kind == "JobSet" ||
      !ExceedsRetries(*job, pod_loss))
    return {};
  return RuleFinding{
      {app.name},
      absl::StrCat("One disruption can fail ", FormatCount(pod_loss, "pod"),
                   ", and its backoff limit allows ",
                   std::max(0, *job->retries_left),
                   " more, so it would fail permanently."),
      FormatJobRetryFix(*job, pod_loss)};
}

RuleResult CheckAutoscalerEviction(const CheckContext& context,
                                   const App& app) {
  const Fleet& fleet = context.fleet();
  const auto autoscales = [&fleet](const Node& node) {
    const NodePool* pool = fleet.FindPool(node.hardware.pool);
    return pool != nullptr && pool->autoscaling;
  };
  if (FilterLongJobHosts(context, app, autoscales).empty()) return {};
  std::vector<std::string> args;
  for (const PodId id : app.pods) {
    const Pod& pod = fleet.pod(id);
    if (pod.annotations.Get(gke_labels::kSafeToEvict) != "false")
      args.push_back("pod/" + pod.name);
  }
  if (args.empty()) return {};
  if (const std::string selector = context.BuildSelector(app);
      !selector.empty())
    args = {"pods", "-l", selector};
  args.insert(args.begin(), {"annotate", "--overwrite"});
  args.push_back(absl::StrCat(gke_labels::kSafeToEvict, "=false"));
  return RuleFinding{
      {app.name},
      absl::StrCat("It has run for ", FormatShortDuration(GetAge(context, app)),
                   " in a pool that autoscales, and the autoscaler may evict "
                   "it to shrink the pool."),
      JoinLines(
          {FormatKubectl(app.workload->ns, std::move(args)),
           FormatAdvice("Put the same annotation on its pod template.")})};
}

RuleFindings CheckAutoUpgrade(const CheckContext& context) {
  const Fleet& fleet = context.fleet();
  const Cluster* cluster = fleet.cluster();
  const auto blocks_upgrades = [&context](const Cluster::Exclusion& exclusion) {
    return exclusion.scope != "NO_MINOR_UPGRADES" &&
           exclusion.start <= context.now() && context.now() < exclusion.end;
  };
  if (!cluster || std::ranges::any_of(cluster->exclusions, blocks_upgrades))
    return {};
  std::map<std::string, std::set<std::string>> jobs_by_pool;
  for (const App& app : context.apps()) {
    if (!app.is_training() ||
        (!app.has_gangs() && GetAge(context, app) < kLongJobMinAge))
      continue;
    for (const NodeId id : app.hosts) {
      const NodePool* pool = fleet.FindPool(fleet.node(id).hardware.pool);
      if (pool && pool->auto_upgrade) jobs_by_pool[pool->name].insert(app.name);
    }
  }
  RuleFindings findings;
  for (const auto& [pool, jobs] : jobs_by_pool) {
    RuleFinding& finding = findings.emplace_back();
    finding.objects = {"NodePool " + pool};
    finding.objects.append_range(jobs);
    finding.harm = absl::StrCat("GKE may upgrade it under ", FormatList(jobs),
                                ", since no maintenance exclusion is active.");
    finding.fix = FormatGcloud(
        cluster,
        {"clusters", "update", cluster->name,
         "--add-maintenance-exclusion-name=" +
             absl::FormatTime("training-%Y%m%d", context.now(),
                              absl::UTCTimeZone()),
         "--add-maintenance-exclusion-start=" + FormatTimestamp(context.now()),
         "--add-maintenance-exclusion-end=" +
             FormatTimestamp(context.now() + kExclusionDuration),
         "--add-maintenance-exclusion-scope=no_minor_or_node_upgrades"});
  }
  return findings;
}

}  // namespace hostwave
