#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "diagnose/fixes.h"
#include "diagnose/rule.h"
#include "hostwave/select.h"
#include "model/gke_labels.h"
#include "workload/hardware_units.h"

namespace hostwave {
namespace {

bool IsTainted(const Node& node) {
  return std::ranges::any_of(node.taints, IsPersistentTaint);
}

std::string FormatTaintFix(const CheckContext& context,
                           const AcceleratorPool& pool,
                           const std::vector<NodeId>& nodes) {
  const Fleet& fleet = context.fleet();
  const absl::string_view key =
      fleet.node(nodes.front()).hardware.accelerator_kind ==
              AcceleratorKind::kTpu
          ? gke_labels::kTpuResource
          : gke_labels::kGpuResource;
  const std::string taint = absl::StrCat(key, "=present:NoSchedule");
  std::vector<std::string> args = {"taint", "nodes"};
  if (pool.name.empty() || nodes.size() < pool.nodes.size()) {
    for (const NodeId id : nodes) args.push_back(fleet.node(id).name);
  } else {
    args.insert(args.end(),
                {"-l", absl::StrCat(gke_labels::kPool, "=", pool.name)});
  }
  args.insert(args.end(), {taint, "--overwrite"});
  return JoinLines(
      {context.cpu_nodes().empty()
           ? FormatAdvice("The input shows no pool without accelerators. Add "
                          "one first, or system pods will have nowhere to run.")
           : "",
       FormatKubectl("", std::move(args)),
       FormatAdvice("GKE gives pods that request ", key,
                    " their toleration: {key: ", key,
                    ", operator: Exists, effect: NoSchedule}"),
       pool.name.empty()
           ? ""
           : FormatAdvice("For new nodes (this replaces the pool's "
                          "taints):\n  ",
                          FormatGcloud(context.fleet().cluster(),
                                       {"node-pools", "update", pool.name,
                                        "--node-taints=" + taint}))});
}

// The nodes whose labels and taints allow the pods of `app` to be scheduled.
NodeSet FindEligibleNodes(const Fleet& fleet, const App& app) {
  return NodeQuery::Fits({.placement = app.first_pod->placement}).Run(fleet);
}

std::string FormatAffinityFix(const CheckContext& context, const App& app,
                              const NodeSet& eligible) {
  if ((eligible & context.cpu_nodes()).empty()) {
    return FormatAdvice(
        "No node without accelerators admits it. Add such a pool, or change "
        "its node selector and tolerations.");
  }
  const std::string terms =
      absl::StrCat(R"([{"key":")", gke_labels::kGpu,
                   R"(","operator":"DoesNotExist"},{"key":")", gke_labels::kTpu,
                   R"(","operator":"DoesNotExist"}])");
  const Placement* placement = app.first_pod->placement.get();
  if (placement != nullptr && placement->affinity) {
    return FormatAdvice(
        "Add to the matchExpressions of each term of its node affinity:\n  ",
        terms);
  }
  return FormatPodSpecPatch(
      *app.workload,
      {"affinity", "nodeAffinity",
       "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms"},
      absl::StrCat(R"([{"matchExpressions":)", terms, "}]"));
}

// Whether the input has every replica that `app` should have.
bool HasAllReplicas(const CheckContext& context, const App& app) {
  const WorkloadId id = context.workloads().pod(app.pods.front()).workload;
  return app.workload == nullptr ||
         context.workloads().GetDesiredReplicas(id).value_or(0) <= app.replicas;
}

// Whether `model` has several replicas, all in the input and scheduled.
bool IsReplicated(const CheckContext& context, const App& model) {
  const auto is_unscheduled = [&](PodId id) {
    return context.workloads().pod(id).requests_accelerator &&
           !context.fleet().NodeOf(id);
  };
  return model.replicas > 1 && !model.hosts.empty() &&
         HasAllReplicas(context, model) &&
         std::ranges::none_of(model.pods, is_unscheduled);
}

// Describes the hosts that share one maintenance window and run all of `app`;
// empty if there is no such group.
std::string FindCommonDomain(const CheckContext& context, const App& app) {
  const Fleet& fleet = context.fleet();
  std::set<std::string> domains;
  for (const NodeId id : app.hosts) {
    const Node& node = fleet.node(id);
    const Reservation* reservation = fleet.ReservationOf(node);
    if (reservation != nullptr && reservation->grouped) {
      const std::string& block = node.hardware.block;
      domains.insert((block.empty() ? "" : "block " + block + " of ") +
                     "reservation " + reservation->name);
    } else if (IsGrouped(fleet, node)) {
      domains.insert(DescribeHardwareUnit(fleet, context.rules(), id));
    } else {
      return "";
    }
    if (domains.size() > 1) return "";
  }
  return *domains.begin();
}

// Suggests a preferred anti-affinity over `label`. A required one could make
// replicas unschedulable.
std::string FormatSpreadFix(const CheckContext& context, const App& app,
                            absl::string_view label) {
  const std::string selector = app.workload ? context.BuildSelector(app) : "";
  if (selector.empty()) {
    return FormatAdvice(
        "Spread its pods over several values of the node label ", label, ".");
  }
  std::vector<std::string> labels;
  for (const Labels::Entry& entry : context.GetSharedLabels(app)) {
    labels.push_back(QuoteJson(entry.first) + ":" + QuoteJson(entry.second));
  }
  // Without matchLabelKeys, old pods would repel the new pods of a rollout.
  return JoinLines(
      {FormatAdvice("This replaces any preferred anti-affinity that it has."),
       FormatPodSpecPatch(
           *app.workload,
           {"affinity", "podAntiAffinity",
            "preferredDuringSchedulingIgnoredDuringExecution"},
           absl::StrCat(R"([{"weight":100,"podAffinityTerm":{"topologyKey":")",
                        label, R"(","matchLabelKeys":["pod-template-hash"],)",
                        R"("labelSelector":{"matchLabels":{)",
                        absl::StrJoin(labels, ","), "}}}}]"))});
}

}  // namespace

RuleResult CheckAcceleratorTaints(const CheckContext& context,
                                  const AcceleratorPool& pool) {
  std::vector<NodeId> untainted = pool.nodes;
  std::erase_if(untainted,
                [&](NodeId id) { return IsTainted(context.fleet().node(id)); });
  if (untainted.empty()) return {};
  return RuleFinding{
      ListObjects(context.fleet(),
                  pool.name.empty() ? "" : "NodePool " + pool.name, untainted),
      absl::StrCat(
          "No taint keeps other pods off ",
          FormatCount(std::ssize(untainted), "accelerator node"),
          ". Such pods use capacity there, slow each drain, and go down "
          "with the host."),
      FormatTaintFix(context, pool, untainted)};
}

RuleResult CheckCpuPodPlacement(const CheckContext& context, const App& app) {
  const Fleet& fleet = context.fleet();
  if (app.requests_accelerator || app.hosts.empty()) return {};
  return RuleFinding{
      ListObjects(fleet, app.name, app.hosts),
      absl::StrCat("It requests no accelerator, yet runs on ",
                   FormatCount(std::ssize(app.hosts), "accelerator node"),
                   " and goes down with them.",
                   IsTainted(fleet.node(app.hosts.front()))
                       ? " It tolerates their taint."
                       : " They have no taint to keep it off."),
      FormatAffinityFix(context, app, FindEligibleNodes(fleet, app))};
}

RuleResult CheckCpuPodConstraints(const CheckContext& context, const App& app) {
  const Pod& pod = *app.first_pod;
  const bool is_bound_bare_pod =
      pod.controller.kind.empty() && !pod.node.empty();
  if (app.requests_accelerator || !app.hosts.empty() || is_bound_bare_pod)
    return {};
  const NodeSet eligible = FindEligibleNodes(context.fleet(), app);
  const int64_t host_count = (eligible & context.hosts()).size();
  if (host_count == 0) return {};
  return RuleFinding{
      {app.name},
      absl::StrCat(
          "It requests no accelerator, yet its next pod may be put on any of ",
          FormatCount(host_count, "accelerator node"), "."),
      FormatAffinityFix(context, app, eligible)};
}

RuleResult CheckSingleReplica(const CheckContext& context, const App& model) {
  if (model.replicas > 1 || model.hosts.empty() ||
      !HasAllReplicas(context, model))
    return {};
  const Workload* workload = model.workload;
  return RuleFinding{
      {model.name},
      "The input shows one replica, which is out until it has moved or its "
      "host is back.",
      workload != nullptr && workload->owner.kind == "Deployment"
          ? FormatKubectl(workload->ns,
                          {"scale", "deployment/" + workload->owner.name,
                           "--current-replicas=1", "--replicas=2"})
          : FormatAdvice("Run a second replica, if it can have one.")};
}

RuleResult CheckUnitSpread(const CheckContext& context, const App& model) {
  const Fleet& fleet = context.fleet();
  const auto get_unit = [&](NodeId id) { return context.GetUnitId(id); };
  if (!IsReplicated(context, model) ||
      std::ranges::adjacent_find(model.hosts, std::not_equal_to(), get_unit) !=
          model.hosts.end() ||
      !FindCommonDomain(context, model).empty())
    return {};
  const Node& node = fleet.node(model.hosts.front());
  const std::string unit =
      DescribeHardwareUnit(fleet, context.rules(), model.hosts.front());
  return RuleFinding{
      ListObjects(fleet, model.name, model.hosts),
      absl::StrCat("All ", model.replicas, " of its replicas are on ",
                   unit.empty() ? "node " + node.name : unit,
                   ", so one maintenance takes them all."),
      FormatSpreadFix(context, model,
                      unit.empty()                   ? gke_labels::kHostname
                      : node.hardware.multi_host_tpu ? gke_labels::kPool
                                                     : gke_labels::kSubBlock)};
}

RuleResult CheckDomainSpread(const CheckContext& context, const App& model) {
  if (!IsReplicated(context, model)) return {};
  const std::string domain = FindCommonDomain(context, model);
  if (domain.empty()) return {};
  return RuleFinding{
      {model.name},
      absl::StrCat("All ", model.replicas, " of its replicas are in ", domain,
                   ", whose hosts share one maintenance window."),
      JoinLines({FormatAdvice("Give it nodes in another block, or in a "
                              "reservation with independent scheduling."),
                 FormatSpreadFix(context, model, gke_labels::kBlock)})};
}

}  // namespace hostwave
