#include <algorithm>
#include <ranges>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "base/times.h"
#include "diagnose/fixes.h"
#include "diagnose/rule.h"
#include "hostwave/diagnose.h"
#include "hostwave/plan.h"
#include "hostwave/select.h"

namespace hostwave {
namespace {

using SilenceSet = absl::flat_hash_set<std::string>;

absl::StatusOr<SilenceSet> ReadSilenceSet(const v1::Policy& policy) {
  const auto names = std::views::transform(GetCheckRules(), &CheckRule::name);
  for (const std::string& entry : policy.silence()) {
    const std::string name = entry.substr(0, entry.find(':'));
    if (std::ranges::contains(names, name)) continue;
    return Invalid("silence: there is no rule \"", name, "\"; the rules are ",
                   FormatList(names, names.size()));
  }
  return SilenceSet(policy.silence().begin(), policy.silence().end());
}

// A `silence` entry may name the object with or without its kind.
bool IsSilenced(const SilenceSet& silence, const CheckRule& rule,
                const RuleFinding& finding) {
  const std::string& object = finding.objects.front();
  return silence.contains(rule.name) ||
         silence.contains(absl::StrCat(rule.name, ":", object)) ||
         silence.contains(
             absl::StrCat(rule.name, ":", object.substr(object.find(' ') + 1)));
}

// Plans only the pending events: the policy's deadline, upgrade_to and
// assume_pending are ignored.
absl::StatusOr<v1::Plan> PlanPendingEvents(const Fleet& fleet,
                                           const v1::CheckRequest& check) {
  if ((NodeQuery::Accelerators() & NodeQuery::Pending()).Run(fleet).empty()) {
    return v1::Plan();
  }
  v1::PlanRequest request;
  *request.mutable_now() = check.now();
  v1::Policy& policy = *request.mutable_policy() = check.policy();
  policy.clear_deadline();
  policy.clear_upgrade_to();
  policy.clear_assume_pending();
  return MakePlan(fleet, request);
}

// Records that `input` is missing for reason `why`, and that `command` gets it.
using ReportMissing = absl::FunctionRef<void(
    RequiredInput input, const std::string& why, const std::string& command)>;

void FindMissingKubernetesInputs(const CheckContext& context,
                                 ReportMissing report) {
  const Fleet& fleet = context.fleet();
  if (fleet.nodes().empty())
    report(kNeedsNodes, "The input has no nodes.", "kubectl get nodes -o json");
  const std::vector<NodeId> hosts = context.hosts().ids();
  const v1::Protection graceful = EvaluateGracefulTermination(fleet, hosts);
  if (!hosts.empty() && graceful.state() == v1::Protection::UNKNOWN) {
    report(
        kNeedsConfigMap, graceful.detail(),
        "kubectl -n kube-system get configmap gke-disruption-handling -o json");
  }
  // A snapshot lists all of the kinds below, so an empty list is complete.
  if (fleet.facts().captured) return;
  const auto empty_host_count = std::ranges::count_if(
      hosts, [&fleet](NodeId id) { return fleet.PodsOn(id).empty(); });
  const std::string get_pods = "kubectl get pods -A -o json";
  if (fleet.pods().empty()) {
    report(kNeedsPods, "The input has no pods.", get_pods);
  } else if (fleet.IsPartialDump()) {
    report(kNeedsPods, "The input has pods of system namespaces only.",
           get_pods);
  } else if (empty_host_count > 0) {
    const std::string nodes = FormatCount(empty_host_count, "accelerator node");
    report(kNeedsPods, "The input has no pod at all on " + nodes + ".",
           get_pods);
  }
  if (fleet.pdbs().empty()) {
    report(kNeedsPdbs, "The input has no PodDisruptionBudgets.",
           "kubectl get pdb -A -o json");
  }
  std::vector<std::string> jobs;
  std::vector<std::string> leader_worker_sets;
  std::string job_resources = "jobs";
  for (const App& app : context.apps()) {
    const OwnerRef& owner = app.workload->owner;
    if (fleet.FindController(owner.kind, app.workload->ns, owner.name))
      continue;
    if (owner.kind == "LeaderWorkerSet" && !app.hosts.empty())
      leader_worker_sets.push_back(app.name);
    // Volcano's Job is not suspendable, and `kubectl get jobs` omits it.
    if (!app.is_training() || !app.workload->suspend) continue;
    if (owner.kind == "Job" || owner.kind == "JobSet") jobs.push_back(app.name);
    if (owner.kind == "JobSet") job_resources = "jobs,jobsets";
  }
  if (!jobs.empty()) {
    report(kNeedsJobs, "The input lacks " + FormatList(jobs) + ".",
           "kubectl get " + job_resources + " -A -o json");
  }
  if (!leader_worker_sets.empty()) {
    report(kNeedsLeaderWorkerSets,
           "The input lacks " + FormatList(leader_worker_sets) + ".",
           "kubectl get leaderworkersets -A -o json");
  }
}

void FindMissingGoogleInputs(const CheckContext& context,
                             ReportMissing report) {
  const Fleet& fleet = context.fleet();
  const Cluster* cluster = fleet.cluster();
  std::set<std::string> pools;
  std::set<std::string> reservations;
  for (const AcceleratorPool& pool : context.pools()) {
    if (!pool.name.empty() && !(pool.config && cluster))
      pools.insert(pool.name);
    for (const NodeId id : pool.nodes) {
      const Node& node = fleet.node(id);
      if (fleet.ReservationOf(node)) continue;
      reservations.insert(pool.config ? pool.config->reservation
                                      : node.hardware.reservation);
    }
  }
  reservations.erase("");
  const std::string prefix = "The input does not describe ";
  if (!pools.empty()) {
    report(kNeedsPools,
           prefix + "the cluster with its pools: " + FormatList(pools) + ".",
           cluster ? FormatGcloud(cluster, {"clusters", "describe",
                                            cluster->name, "--format=json"})
                   : "gcloud container clusters list --format=json");
  }
  if (!reservations.empty()) {
    report(kNeedsReservations,
           prefix + "these reservations: " + FormatList(reservations) + ".",
           "gcloud compute reservations list --format=json");
  }
}

void AddUnchecked(const CheckContext& context, const SilenceSet& silence,
                  v1::CheckResult& result) {
  const auto report = [&](RequiredInput input, const std::string& why,
                          const std::string& command) {
    v1::Unchecked unchecked;
    for (const CheckRule& rule : GetCheckRules()) {
      if ((rule.required_inputs & input) && !silence.contains(rule.name))
        unchecked.add_rules(std::string(rule.name));
    }
    unchecked.set_why(why);
    unchecked.set_command(command);
    if (!unchecked.rules().empty()) *result.add_unchecked() = unchecked;
  };
  FindMissingKubernetesInputs(context, report);
  FindMissingGoogleInputs(context, report);
}

void AddFindings(const CheckContext& context, const SilenceSet& silence,
                 v1::CheckResult& result) {
  std::vector<CheckRule> rules(std::from_range, GetCheckRules());
  std::ranges::stable_sort(rules, {}, &CheckRule::severity);
  for (const CheckRule& rule : rules) {
    for (RuleFinding& found : rule.check(context)) {
      if (IsSilenced(silence, rule, found)) {
        result.set_silenced(result.silenced() + 1);
        continue;
      }
      v1::Finding& finding = *result.add_findings();
      finding.set_rule(std::string(rule.name));
      finding.set_severity(rule.severity);
      for (std::string& name : found.objects)
        finding.add_objects(std::move(name));
      finding.set_harm(std::move(found.harm));
      finding.set_fix(std::move(found.fix));
    }
  }
}

void SetSummary(v1::CheckResult& result) {
  const auto count = [&result](v1::Finding::Severity severity) {
    return std::ranges::count(result.findings(), severity,
                              &v1::Finding::severity);
  };
  result.set_ok(count(v1::Finding::ERROR) == 0);
  std::vector<std::string> counts;
  for (const auto& [severity, noun] :
       {std::pair(v1::Finding::ERROR, "error"),
        std::pair(v1::Finding::WARNING, "warning"),
        std::pair(v1::Finding::INFO, "note")}) {
    if (count(severity) > 0)
      counts.push_back(FormatCount(count(severity), noun));
  }
  std::string summary = counts.empty() ? "No findings" : FormatList(counts);
  if (result.silenced() > 0) {
    absl::StrAppend(&summary, "; ", result.silenced(), " silenced");
  }
  std::set<std::string> rules;
  for (const v1::Unchecked& unchecked : result.unchecked()) {
    rules.insert(unchecked.rules().begin(), unchecked.rules().end());
  }
  if (!rules.empty()) {
    absl::StrAppend(&summary, "; the input is incomplete for ", rules.size(),
                    " of the ", GetCheckRules().size(), " rules");
  }
  result.set_summary(summary + ".");
}

}  // namespace

absl::StatusOr<v1::CheckResult> Check(const Fleet& fleet,
                                      const v1::CheckRequest& request) {
  if (!request.has_now()) return Invalid("now: a check needs the time");
  const absl::Time now = FromProto(request.now());
  HOSTWAVE_ASSIGN_OR_RETURN(const Rules rules,
                            Rules::Compile(request.policy()));
  HOSTWAVE_ASSIGN_OR_RETURN(const SilenceSet silence,
                            ReadSilenceSet(request.policy()));
  HOSTWAVE_ASSIGN_OR_RETURN(const v1::Plan plan,
                            PlanPendingEvents(fleet, request));
  const CheckContext context(fleet, rules, now, plan);
  v1::CheckResult result;
  AddFindings(context, silence, result);
  AddUnchecked(context, silence, result);
  SetSummary(result);
  return result;
}

}  // namespace hostwave
