#include <functional>
#include <variant>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "kubernetes/actions.h"
#include "kubernetes/annotations.h"
#include "model/gke_labels.h"
#include "workload/role.h"

namespace hostwave {
namespace {

// The id of the action that set the trigger label, which GKE may soon remove.
constexpr absl::string_view kTriggeredAnnotation = "hostwave/triggered";

bool IsCordoned(const json& node) {
  return GetField(node, "spec", "unschedulable") == true;
}

json& MutableTriggerLabel(json& patch) {
  return patch["metadata"]["labels"][gke_labels::kPerformMaintenance];
}

// Parses `hostwave/before`: {"unschedulable": true} if another client had
// cordoned the node, and any earlier value of the autoscaler's annotation.
json ReadOriginalState(const json& node) {
  const json original = json::parse(
      GetString(node, "metadata", "annotations", gke_labels::kPreviousState),
      nullptr, false);
  return original.is_object() ? original : json::object();
}

bool IsAwaitedBy(const json& node, const std::string& run) {
  for (const json& taint : GetField(node, "spec", "taints")) {
    if (GetString(taint, "key") == gke_labels::kWaitingTaint)
      return GetField(taint, "value") == run;
  }
  return false;
}

json GetOtherTaints(const json& node) {
  json taints = json::array();
  for (const json& taint : GetField(node, "spec", "taints")) {
    if (GetString(taint, "key") != gke_labels::kWaitingTaint)
      taints.push_back(taint);
  }
  return taints;
}

json MakeWithdrawalPatch(const json& node, const std::string& run) {
  json patch;
  if (IsHeldBy(node, run) &&
      !GetAnnotation(node, kTriggeredAnnotation).is_null()) {
    MutableTriggerLabel(patch) = nullptr;
  }
  return patch;
}

absl::StatusOr<json> MakeCordonPatch(const json& node, const std::string& run) {
  const std::string holder =
      GetString(node, "metadata", "annotations", gke_labels::kHeldBy);
  if (!holder.empty() && holder != run) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the run ", holder, " holds ", GetString(node, "metadata", "name")));
  }
  if (holder == run && IsCordoned(node)) return json();
  json original =
      holder == run
          ? ReadOriginalState(node)
          : json{{"scaleDownDisabled",
                  GetAnnotation(node, gke_labels::kScaleDownDisabled)}};
  original["unschedulable"] = IsCordoned(node);
  json patch;
  patch["spec"]["unschedulable"] = true;
  MutableAnnotation(patch, gke_labels::kHeldBy) = run;
  MutableAnnotation(patch, gke_labels::kPreviousState) = Serialize(original);
  MutableAnnotation(patch, gke_labels::kScaleDownDisabled) = "true";
  return patch;
}

json MakeWaitingPatch(const json& node, const std::string& run) {
  if (IsAwaitedBy(node, run)) return json();
  json patch;
  (patch["spec"]["taints"] = GetOtherTaints(node))
      .push_back({{"key", gke_labels::kWaitingTaint},
                  {"value", run},
                  {"effect", "PreferNoSchedule"}});
  return patch;
}

json MakeReleasePatch(const json& node, const std::string& run) {
  // A leftover trigger label could start later maintenance without a drain.
  json patch = MakeWithdrawalPatch(node, run);
  if (IsAwaitedBy(node, run)) patch["spec"]["taints"] = GetOtherTaints(node);
  if (!IsHeldBy(node, run)) return patch;
  const json original = ReadOriginalState(node);
  if (GetField(original, "unschedulable") != true) {
    patch["spec"]["unschedulable"] = nullptr;
  }
  if (GetAnnotation(node, gke_labels::kScaleDownDisabled) == "true") {
    MutableAnnotation(patch, gke_labels::kScaleDownDisabled) =
        GetField(original, "scaleDownDisabled");
  }
  MutableAnnotation(patch, gke_labels::kHeldBy) = nullptr;
  MutableAnnotation(patch, gke_labels::kPreviousState) = nullptr;
  MutableAnnotation(patch, kTriggeredAnnotation) = nullptr;
  return patch;
}

// Sets the trigger label on a node that the run holds and that is cordoned and
// empty. It does so once per `action`, even if GKE has since removed the label.
absl::StatusOr<json> MakeTriggerPatch(KubeApi& api, const std::string& name,
                                      const json& node,
                                      const v1::Action& action) {
  if (!IsHeldBy(node, action.run())) {
    return absl::FailedPreconditionError(
        absl::StrCat("this run does not hold ", name));
  }
  if (GetAnnotation(node, kTriggeredAnnotation) == action.id() ||
      GetField(node, "metadata", "labels", gke_labels::kPerformMaintenance) ==
          "true") {
    return json();
  }
  if (!IsCordoned(node)) {
    return absl::UnavailableError(absl::StrCat(name, " was uncordoned"));
  }
  HOSTWAVE_RETURN_IF_ERROR(CheckNodeEmpty(api, name));
  json patch;
  MutableTriggerLabel(patch) = "true";
  MutableAnnotation(patch, kTriggeredAnnotation) = action.id();
  return patch;
}

}  // namespace

absl::Status CheckNodeEmpty(KubeApi& api, const std::string& name) {
  HOSTWAVE_ASSIGN_OR_RETURN(const ListResult pods,
                            api.List(kPods, "spec.nodeName=" + name));
  for (const Change& change : pods.objects) {
    const Pod* pod = std::get_if<Pod>(&change);
    // Terminating pods are the runner's decision, since an unreachable node
    // never confirms their termination.
    if (pod != nullptr && !pod->terminating &&
        DeriveRole(Fleet(), Rules(), *pod).kind != PodKind::kIgnored) {
      return absl::UnavailableError(
          absl::StrCat(QualifyName(*pod), " is still on ", name));
    }
  }
  return absl::OkStatus();
}

absl::Status ApplyNodeAction(KubeApi& api, const v1::Action& action) {
  const auto edit = [&](const std::string& name, auto make_patch) {
    const auto editor = std::bind_back(make_patch, action.run());
    return api.Edit(kNodes.GetPath("", name), editor).status();
  };
  switch (action.kind_case()) {
    case v1::Action::kCordon:
      return edit(action.cordon().name(), MakeCordonPatch);
    case v1::Action::kRelease:
      return IgnoreNotFound(edit(action.release().name(), MakeReleasePatch));
    case v1::Action::kMarkWaiting:
      return IgnoreNotFound(
          edit(action.mark_waiting().name(), MakeWaitingPatch));
    case v1::Action::kWithdrawMaintenance:
      return IgnoreNotFound(
          edit(action.withdraw_maintenance().name(), MakeWithdrawalPatch));
    case v1::Action::kStartMaintenance:
      for (const std::string& name : action.start_maintenance().nodes()) {
        HOSTWAVE_RETURN_IF_ERROR(edit(name, [&](const json& node, const auto&) {
          return MakeTriggerPatch(api, name, node, action);
        }));
      }
      return absl::OkStatus();
    default:
      return absl::UnimplementedError("no such action");
  }
}

}  // namespace hostwave
