#include <algorithm>
#include <optional>
#include <ranges>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/times.h"
#include "base/version.h"
#include "diagnose/fixes.h"
#include "diagnose/rule.h"
#include "model/gke_labels.h"
#include "selector/match.h"
#include "workload/hardware_units.h"

namespace hostwave {
namespace {

using v1::Protection;

constexpr absl::Duration kDefaultGracePeriod = absl::Seconds(30);
constexpr absl::Duration kMaxNotice = absl::Hours(1);

Protection MakeProtection(Protection::State state, std::string detail,
                          std::string fix = "") {
  Protection protection;
  protection.set_state(state);
  protection.set_detail(std::move(detail));
  protection.set_fix(std::move(fix));
  return protection;
}

bool IsOlderThan(absl::string_view version, absl::string_view limit) {
  const std::optional<Version> parsed = Version::Parse(version);
  return parsed && *parsed < *Version::Parse(limit);
}

bool IsGracefulByDefault(absl::string_view version) {
  return absl::StrContains(version, "-gke.") &&
         IsOlderThan(version, absl::StartsWith(version, "1.34.")
                                  ? "1.34.1-gke.2037001"
                                  : "1.33.5-gke.2469000");
}

// Why `pool` cannot have opportunistic maintenance, if a reason is known.
std::optional<absl::string_view> FindOpportunisticBlocker(
    const Fleet& fleet, const AcceleratorPool& pool) {
  const Node& node = fleet.node(pool.nodes.front());
  if (fleet.cluster() && fleet.cluster()->autopilot) return "is Autopilot's";
  if (pool.config && pool.config->autoscaling) return "autoscales";
  if (node.hardware.provisioning != Provisioning::kStandard) {
    return "has short-lived nodes";
  }
  if (IsGrouped(fleet, node)) return "is maintained by sub-block";
  if (IsOlderThan(node.version, "1.33.3-gke.1118000")) {
    return "is older than 1.33.3-gke.1118000";
  }
  return std::nullopt;
}

std::string FormatCreatePdb(const CheckContext& context, const App& app) {
  const std::string selector = context.BuildSelector(app);
  if (selector.empty()) {
    return FormatAdvice(
        "Give its pods a label that no other workload has, and select that in "
        "a PodDisruptionBudget.");
  }
  const int pod_count = static_cast<int>(app.pods.size());
  const int pod_loss = context.GetMaxPodLoss(app);
  const int max_unavailable =
      pod_loss < pod_count ? pod_loss : pod_count / app.replicas;
  // maxUnavailable requires an owner with a scale subresource.
  const OwnerRef& owner = app.workload->owner;
  const bool has_scale =
      owner.kind == "Deployment" || owner.kind == "StatefulSet";
  std::string name = owner.name;
  while (context.fleet().FindPdb(app.workload->ns, name)) name += "-pdb";
  return FormatKubectl(
      app.workload->ns,
      {"create", "pdb", name, "--selector=" + selector,
       has_scale
           ? absl::StrCat("--max-unavailable=", max_unavailable)
           : absl::StrCat("--min-available=", pod_count - max_unavailable)});
}

// The handshake PDB that selects the app's pods only while they are busy.
const Pdb* FindIdleHandshake(const CheckContext& context, const App& app) {
  const Pod& pod = *app.first_pod;
  for (PdbId id(0); id < context.workloads().pdb_count(); ++id) {
    const Pdb& pdb = context.workloads().pdb(id);
    if (pdb.ns != pod.ns) continue;
    const Requirement* requirement = FindHandshakeRequirement(pdb);
    if (requirement != nullptr && pod.labels.Has(requirement->key)) return &pdb;
  }
  return nullptr;
}

// Merges those of the non-empty `parts` that have the worst state.
Protection MergeWorst(const std::string& name, std::vector<Protection> parts) {
  constexpr size_t kMaxParts = 3;
  constexpr Protection::State kWorstFirst[] = {
      Protection::MISSING, Protection::UNKNOWN, Protection::IN_PLACE,
      Protection::NOT_APPLICABLE};
  const Protection::State state = *std::ranges::find_first_of(
      kWorstFirst, parts, {}, {}, &Protection::state);
  std::erase_if(parts, [&](const auto& part) { return part.state() != state; });
  std::vector<std::string> details;
  std::string fix;
  for (const Protection& part : std::views::take(parts, kMaxParts)) {
    details.push_back(part.detail());
    if (!fix.contains(part.fix())) fix = JoinLines({fix, part.fix()});
  }
  if (const size_t omitted = parts.size() - details.size(); omitted > 0)
    details.push_back(
        absl::StrCat("`hostwave check` lists ", omitted, " more."));
  Protection merged = MakeProtection(state, absl::StrJoin(details, " "), fix);
  merged.set_name(name);
  return merged;
}

Protection EvaluateGracePeriod(const App& app) {
  const std::string detail = absl::StrCat(
      app.name, " has ", FormatShortDuration(app.grace_period), " to stop");
  if (app.grace_period > kDefaultGracePeriod)
    return MakeProtection(Protection::IN_PLACE, detail + ".");
  return MakeProtection(
      Protection::MISSING,
      detail + ", which is seldom enough for a checkpoint.",
      FormatPodSpecPatch(*app.workload, {"terminationGracePeriodSeconds"},
                         "600"));
}

Protection EvaluateOpportunisticMaintenance(const Fleet& fleet,
                                            const AcceleratorPool& pool) {
  // GKE's v1 API omits the setting, so the nodes' metadata is checked too.
  const auto is_configured = [&fleet](NodeId id) {
    const Node& node = fleet.node(id);
    return node.annotations.Has(gke_labels::kOpportunisticConfig) ||
           node.labels.Has(gke_labels::kOpportunisticConfig);
  };
  const std::string name =
      pool.name.empty() ? "The nodes' pool" : "Pool " + pool.name;
  if ((pool.config && pool.config->opportunistic_maintenance) ||
      std::ranges::any_of(pool.nodes, is_configured)) {
    return MakeProtection(Protection::IN_PLACE, name + " has it.");
  }
  if (const auto reason = FindOpportunisticBlocker(fleet, pool))
    return MakeProtection(Protection::NOT_APPLICABLE,
                          absl::StrCat(name, " ", *reason, "."));
  const bool is_slice = fleet.node(pool.nodes.front()).hardware.multi_host_tpu;
  std::string fix = FormatAdvice(
      "Only a new pool can have it. Add this to gcloud beta container "
      "node-pools create:\n  --opportunistic-maintenance=node-idle-time=600s,"
      "window=2419200s,min-nodes=",
      is_slice ? 0 : pool.nodes.size() * 3 / 4);
  if (pool.config == nullptr) {
    return MakeProtection(Protection::UNKNOWN,
                          name + " shows no sign of it, and is not described.",
                          std::move(fix));
  }
  return MakeProtection(Protection::MISSING,
                        name +
                            " has no opportunistic maintenance, so its hosts "
                            "are not maintained while they are idle.",
                        std::move(fix));
}

Protection EvaluatePdb(const CheckContext& context, const App& app) {
  for (const PodId id : app.pods) {
    for (const PdbId pdb : context.workloads().pod(id).pdbs) {
      return MakeProtection(
          Protection::IN_PLACE,
          absl::StrCat(app.name, " is under the PDB ",
                       context.workloads().pdb(pdb).name, "."));
    }
  }
  if (!app.is_serving() || app.replicas < 2) {
    return MakeProtection(
        Protection::NOT_APPLICABLE,
        app.name + " has no replicas for one to keep serving.");
  }
  if (const Pdb* pdb = FindIdleHandshake(context, app)) {
    return MakeProtection(Protection::IN_PLACE,
                          absl::StrCat(app.name, " is under the PDB ",
                                       pdb->name, " while it runs jobs."));
  }
  return MakeProtection(
      Protection::MISSING,
      absl::StrCat("No PodDisruptionBudget in the input selects ", app.name,
                   ", so GKE or kubectl may drain all ", app.replicas,
                   " of its replicas at once. Only hostwave keeps to its "
                   "default budget."),
      FormatCreatePdb(context, app));
}

RuleResult ReportIfMissing(std::string object, const Protection& protection) {
  if (protection.state() != Protection::MISSING) return {};
  return RuleFinding{
      {std::move(object)}, protection.detail(), protection.fix()};
}

bool MatchesTermination(const Toleration& toleration) {
  return !BlocksScheduling({.key = gke_labels::kImpendingTerminationTaint,
                            .value = toleration.value},
                           {.tolerations = {toleration}});
}

// Admission only appends tolerations, so the template's have the pod's indices.
std::string FormatTolerationFix(const CheckContext& context, const App& app,
                                const std::vector<Toleration>& tolerations) {
  const absl::string_view spec = "/spec/template/spec";
  if (!HasMutableTemplate(*app.workload)) {
    return FormatAdvice(
        "In its manifest, tolerate only the taints that it needs, each by its "
        "key, and not ",
        gke_labels::kImpendingTerminationTaint, ".");
  }
  std::vector<std::string> operations;
  bool has_wildcard = false;
  for (size_t i = tolerations.size(); i-- > 0;) {
    if (!MatchesTermination(tolerations[i])) continue;
    const std::string path = absl::StrCat(spec, "/tolerations/", i);
    const bool is_wildcard = tolerations[i].key.empty();
    has_wildcard |= is_wildcard;
    operations.push_back(absl::StrCat(
        R"({"op":"test","path":")", path, is_wildcard ? "/operator" : "/key",
        R"(","value":)", QuoteJson(is_wildcard ? "Exists" : tolerations[i].key),
        "}"));
    operations.push_back(
        absl::StrCat(R"({"op":"remove","path":")", path, "\"}"));
  }
  // The persistent taints that the wildcard tolerated need their own entries.
  std::set<std::string> taint_keys;
  for (const NodeId host : app.hosts) {
    for (const Taint& taint : context.fleet().node(host).taints) {
      if (has_wildcard && IsPersistentTaint(taint))
        taint_keys.insert(taint.key);
    }
  }
  for (const std::string& key : taint_keys) {
    operations.push_back(absl::StrCat(
        R"({"op":"add","path":")", spec, R"(/tolerations/-","value":{"key":)",
        QuoteJson(key), R"(,"operator":"Exists"}})"));
  }
  const OwnerRef& owner = app.workload->owner;
  return FormatKubectlPatch(owner.kind, app.workload->ns, owner.name,
                            "[" + absl::StrJoin(operations, ",") + "]", "json");
}

}  // namespace

Protection EvaluateGracefulTermination(const Fleet& fleet,
                                       absl::Span<const NodeId> nodes) {
  const std::optional<bool> configured = fleet.facts().graceful_termination;
  if (configured == true) {
    return MakeProtection(Protection::IN_PLACE,
                          "The cluster has it switched on.");
  }
  std::set<absl::string_view> versions;
  for (const NodeId id : nodes) versions.insert(fleet.node(id).version);
  if (!nodes.empty() && std::ranges::all_of(versions, IsGracefulByDefault)) {
    return MakeProtection(Protection::IN_PLACE,
                          "It is on by default at the nodes' version.");
  }
  const std::string literal = absl::StrCat(gke_labels::kDisruptionConfigKey,
                                           "=gracefulTermination: true");
  const std::string fix =
      FormatKubectl(
          "kube-system",
          {"create", "configmap", gke_labels::kDisruptionConfigMap,
           "--from-literal", literal, "--dry-run=client", "-o", "yaml"}) +
      " | kubectl apply -f -";
  if (!configured.has_value()) {
    return MakeProtection(
        Protection::UNKNOWN,
        "The input has no ConfigMap gke-disruption-handling. Where the cluster "
        "has none, graceful termination is off.",
        fix);
  }
  return MakeProtection(Protection::MISSING,
                        "Graceful termination is off, so when Google starts a "
                        "maintenance, GKE evicts no pod before the host stops.",
                        fix);
}

std::vector<Protection> EvaluateProtections(const CheckContext& context,
                                            const NodeSet& nodes) {
  const Fleet& fleet = context.fleet();
  const auto is_selected = [&nodes](NodeId id) { return nodes.Contains(id); };
  std::vector<Protection> graceful = {
      EvaluateGracefulTermination(fleet, nodes.ids())};
  std::vector<Protection> opportunistic;
  std::vector<Protection> budgets;
  for (const AcceleratorPool& pool : context.pools()) {
    if (std::ranges::any_of(pool.nodes, is_selected))
      opportunistic.push_back(EvaluateOpportunisticMaintenance(fleet, pool));
  }
  for (const App& app : context.apps()) {
    if (!app.requests_accelerator ||
        std::ranges::none_of(app.hosts, is_selected))
      continue;
    if (app.is_training()) graceful.push_back(EvaluateGracePeriod(app));
    budgets.push_back(EvaluatePdb(context, app));
  }
  if (opportunistic.empty()) {
    opportunistic.push_back(MakeProtection(
        Protection::UNKNOWN, "The input has no GPU or TPU node of that pool.",
        "kubectl get nodes -o json"));
  }
  if (budgets.empty()) {
    budgets.push_back(MakeProtection(
        Protection::UNKNOWN, "The input shows no workload on these nodes.",
        "kubectl get pods,pdb -A -o json"));
  }
  return {MergeWorst("graceful termination", graceful),
          MergeWorst("opportunistic maintenance", opportunistic),
          MergeWorst("PodDisruptionBudget", budgets)};
}

RuleFindings CheckGracefulTermination(const CheckContext& context) {
  if (context.hosts().empty()) return {};
  const RuleResult finding = ReportIfMissing(
      "ConfigMap kube-system/gke-disruption-handling",
      EvaluateGracefulTermination(context.fleet(), context.hosts().ids()));
  return finding ? RuleFindings{*finding} : RuleFindings();
}

RuleResult CheckShortGracePeriod(const CheckContext&, const App& app) {
  if (!app.is_training()) return {};
  return ReportIfMissing(app.name, EvaluateGracePeriod(app));
}

RuleResult CheckLongGracePeriod(const CheckContext&, const App& app) {
  if (app.hosts.empty() || app.grace_period <= kMaxNotice) return {};
  return RuleFinding{
      {app.name},
      absl::StrCat("Its pods expect ", FormatShortDuration(app.grace_period),
                   " to stop. A host gets an hour's notice at most, so they "
                   "may be killed midway."),
      FormatPodSpecPatch(*app.workload, {"terminationGracePeriodSeconds"},
                         "3600")};
}

RuleResult CheckOpportunisticMaintenance(const CheckContext& context,
                                         const AcceleratorPool& pool) {
  return ReportIfMissing(
      "NodePool " + pool.name,
      EvaluateOpportunisticMaintenance(context.fleet(), pool));
}

RuleResult CheckMissingPdb(const CheckContext& context, const App& app) {
  return ReportIfMissing(app.name, EvaluatePdb(context, app));
}

RuleResult CheckTerminationToleration(const CheckContext& context,
                                      const App& app) {
  if (app.hosts.empty()) return {};
  for (const PodId id : app.pods) {
    const Placement* placement = context.fleet().pod(id).placement.get();
    if (!placement ||
        std::ranges::none_of(placement->tolerations, MatchesTermination))
      continue;
    return RuleFinding{
        {app.name},
        absl::StrCat(
            "It tolerates ", gke_labels::kImpendingTerminationTaint,
            ", so its pods can be put on a node that is about to stop."),
        FormatTolerationFix(context, app, placement->tolerations)};
  }
  return {};
}

RuleResult CheckMissingController(const CheckContext& context, const App& app) {
  const Pod& pod = *app.first_pod;
  if (app.hosts.empty() || !pod.controller.kind.empty()) return {};
  return RuleFinding{
      ListObjects(context.fleet(), app.name, app.hosts),
      absl::StrCat(app.name,
                   " has no controller, so nothing brings it back after a "
                   "maintenance, and a drain will not evict it by default."),
      FormatAdvice(
          "Run it from a Job or a Deployment. Once it is not needed:\n  ",
          FormatKubectl(pod.ns, {"delete", "pod/" + pod.name}))};
}

}  // namespace hostwave
