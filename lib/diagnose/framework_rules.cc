// Rules about controllers and APIs that change what a drain does.

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "diagnose/fixes.h"
#include "diagnose/rule.h"
#include "model/derived_annotations.h"

namespace hostwave {

RuleResult CheckGroupRestartLimit(const CheckContext& context, const App& app) {
  const OwnerRef& owner = app.workload->owner;
  if (owner.kind != "LeaderWorkerSet" || app.hosts.empty()) return {};
  const Controller* controller =
      context.fleet().FindController(owner.kind, app.workload->ns, owner.name);
  if (controller == nullptr || !controller->retries_left || !app.has_gangs())
    return {};
  return RuleFinding{
      {app.name},
      absl::StrCat(
          "Its maxGroupRestarts is ", *controller->retries_left,
          ". hostwave evicts a group's leader first, which is not counted, but "
          "any other drain or maintenance of a worker's host is. A group that "
          "exceeds the limit stays down until its leader is annotated."),
      JoinLines(
          {FormatAdvice("Raise the limit, or remove it:"),
           FormatKubectlPatch(
               "leaderworkerset", controller->ns, controller->name,
               R"({"spec":{"leaderWorkerTemplate":{"maxGroupRestarts":null}}})")})};
}

RuleResult CheckUnsuspendableJob(const CheckContext& context, const App& app) {
  if (!app.is_job || app.workload->suspend ||
      context.rules().policy().allow_pod_loss())
    return {};
  const Workloads& workloads = context.workloads();
  const auto pod = std::ranges::find_if(app.pods, [&](PodId id) {
    return context.FindHost(id) && workloads.pod(id).kind == PodKind::kFragile;
  });
  if (pod == app.pods.end()) return {};
  return RuleFinding{
      ListObjects(context.fleet(), app.name, app.hosts),
      absl::StrCat("Pod ", context.fleet().pod(*pod).name, " ",
                   workloads.GetFragility(*pod),
                   ". hostwave does not evict it, and Google's maintenance "
                   "will not wait for it."),
      FormatAdvice(
          "Have it checkpoint, and set when_idle in the policy to wait for its "
          "end.\nIf it may be stopped, set allow_pod_loss.")};
}

RuleResult CheckEvictionResponders(const CheckContext& context,
                                   const App& app) {
  for (const PodId id : app.pods) {
    const absl::string_view responders =
        context.fleet().pod(id).annotations.Get(
            derived_annotations::kEvictionResponders);
    if (responders.empty() || !context.FindHost(id)) continue;
    return RuleFinding{
        {app.name},
        absl::StrCat("Its evictionResponders (", responders,
                     ") are not called: hostwave creates no EvictionRequest."),
        FormatAdvice("Move their logic to a preStop hook or in the run's "
                     "before-drain hook.")};
  }
  return {};
}

RuleFindings CheckLifecycleConditions(const CheckContext& context) {
  const Fleet& fleet = context.fleet();
  std::map<absl::string_view, std::vector<NodeId>> nodes_by_conditions;
  for (const NodeId id : fleet.SortedByName(context.hosts())) {
    const Node& node = fleet.node(id);
    const absl::string_view conditions =
        node.annotations.Get(derived_annotations::kLifecycleConditions);
    if (!conditions.empty() && !context.rules().IsSkipped(node))
      nodes_by_conditions[conditions].push_back(id);
  }
  RuleFindings findings;
  for (const auto& [conditions, nodes] : nodes_by_conditions) {
    findings.push_back(
        {ListObjects(fleet, "", nodes),
         absl::StrCat("Another tool has set ", conditions, " on ",
                      FormatCount(std::ssize(nodes), "node"),
                      ". Plans and runs do not read these conditions, so both "
                      "tools may drain at once."),
         FormatAdvice("Wait until the conditions are cleared, or add these "
                      "nodes to the policy's skip_nodes.")});
  }
  return findings;
}

}  // namespace hostwave
