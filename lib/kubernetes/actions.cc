#include "kubernetes/actions.h"

#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "kubernetes/annotations.h"
#include "kubernetes/kueue.h"
#include "model/gke_labels.h"

namespace hostwave {
namespace {

json MakeDeleteOptions(const v1::PodRef& pod) {
  json options = {{"apiVersion", "v1"}, {"kind", "DeleteOptions"}};
  if (!pod.uid().empty()) options["preconditions"]["uid"] = pod.uid();
  return options;
}

// NotFound if `object` is a replacement with the same name.
absl::Status CheckUid(const json& object, const std::string& uid) {
  if (uid.empty() || GetField(object, "metadata", "uid") == uid) {
    return absl::OkStatus();
  }
  return absl::NotFoundError("it was replaced");
}

absl::StatusOr<HttpResponse> SendEviction(KubeApi& api, const v1::PodRef& pod) {
  // The server decrements a PDB before it checks the UID, so check it first.
  const std::string path = kPods.GetPath(pod.namespace_(), pod.name());
  HOSTWAVE_ASSIGN_OR_RETURN(const json current, api.Get(path));
  HOSTWAVE_RETURN_IF_ERROR(CheckUid(current, pod.uid()));
  const json eviction = {
      {"apiVersion", "policy/v1"},
      {"kind", "Eviction"},
      {"metadata", {{"namespace", pod.namespace_()}, {"name", pod.name()}}},
      {"deleteOptions", MakeDeleteOptions(pod)}};
  // No retry: other units must not wait while a PDB rejects this eviction.
  return api.http().Send({.method = "POST",
                          .path = path + "/eviction",
                          .body = Serialize(eviction),
                          .idempotent = Idempotent::kYes,
                          .retry = false});
}

absl::StatusOr<const Resource*> FindSuspendableResource(
    absl::Span<const Resource> installed, const v1::WorkloadRef& job) {
  for (const Resource& resource : installed) {
    if (resource.kind == job.kind() && !resource.suspend_field.empty() &&
        (job.api_version().empty() ||
         absl::StartsWith(job.api_version(), resource.group + "/"))) {
      return &resource;
    }
  }
  return absl::UnimplementedError(
      absl::StrCat("cannot suspend a ", job.api_version(), " ", job.kind()));
}

v1::ActionResult::Outcome ToOutcome(absl::StatusCode code) {
  switch (code) {
    using enum absl::StatusCode;
    case kOk:
      return v1::ActionResult::DONE;
    case kUnknown:
    case kDataLoss:
      return v1::ActionResult::UNKNOWN;
    case kAborted:
    case kAlreadyExists:
    case kOutOfRange:
    case kResourceExhausted:
    case kUnauthenticated:  // The user may log in again.
    case kUnavailable:
      return v1::ActionResult::RETRY;
    case kUnimplemented:
      return v1::ActionResult::UNSUPPORTED;
    default:
      return v1::ActionResult::REFUSED;
  }
}

v1::ActionResult EvictPod(KubeApi& api, const v1::PodRef& pod) {
  const absl::StatusOr<HttpResponse> reply = SendEviction(api, pod);
  if (!reply.ok()) return ToActionResult(IgnoreNotFound(reply.status()));
  v1::ActionResult result = ToActionResult(IgnoreNotFound(reply->status()));
  result.set_retry_after_seconds(
      static_cast<int32_t>(absl::ToInt64Seconds(reply->retry_after)));
  const auto message_contains = [&](absl::string_view text) {
    return absl::StrContains(result.message(), text);
  };
  if (reply->code == 500 &&
      message_contains("more than one PodDisruptionBudget")) {
    result.set_outcome(v1::ActionResult::REFUSED);
  }
  // A PDB with negative disruptionsAllowed, or a terminating namespace.
  if (reply->code == 403 && (message_contains("poddisruptionbudget") ||
                             message_contains("being terminated"))) {
    result.set_outcome(v1::ActionResult::RETRY);
  }
  return result;
}

absl::Status DeletePod(KubeApi& api, const v1::PodRef& pod) {
  HOSTWAVE_ASSIGN_OR_RETURN(
      const HttpResponse reply,
      api.http().Send({.method = "DELETE",
                       .path = kPods.GetPath(pod.namespace_(), pod.name()),
                       .body = Serialize(MakeDeleteOptions(pod)),
                       .idempotent = Idempotent::kYes}));
  const bool replaced = reply.code == 409;
  return replaced ? absl::OkStatus() : IgnoreNotFound(reply.status());
}

// Kueue would undo a suspension, so its jobs are stopped through their
// Workloads. `hostwave/before` marks a job whose own suspend field was set.
absl::Status SuspendJob(KubeApi& api, const v1::WorkloadRef& job,
                        const std::string& run) {
  HOSTWAVE_ASSIGN_OR_RETURN(const std::vector<Resource> installed,
                            api.Discover());
  HOSTWAVE_ASSIGN_OR_RETURN(const Resource* resource,
                            FindSuspendableResource(installed, job));
  const json::json_pointer flag(resource->suspend_field);
  const auto suspend = [&](const json& object) -> absl::StatusOr<json> {
    HOSTWAVE_RETURN_IF_ERROR(CheckUid(object, job.uid()));
    HOSTWAVE_ASSIGN_OR_RETURN(const std::vector<std::string> workloads,
                              FindKueueWorkloads(api, installed, object));
    json patch;
    if (workloads.empty()) {
      if (object.contains(flag) && object[flag] == true) return patch;
      patch[flag] = true;
      MutableAnnotation(patch, gke_labels::kPreviousState) =
          R"({"suspend":false})";
    } else {
      HOSTWAVE_ASSIGN_OR_RETURN(const bool held,
                                DeactivateWorkloads(api, workloads, job, run));
      if (!held) return patch;
    }
    MutableAnnotation(patch, gke_labels::kHeldBy) = run;
    return patch;
  };
  return IgnoreNotFound(
      api.Edit(resource->GetPath(job.namespace_(), job.name()), suspend)
          .status());
}

absl::Status ResumeJob(KubeApi& api, const v1::WorkloadRef& job,
                       const std::string& run) {
  HOSTWAVE_ASSIGN_OR_RETURN(const std::vector<Resource> installed,
                            api.Discover());
  const absl::StatusOr<const Resource*> resource =
      FindSuspendableResource(installed, job);
  if (!resource.ok()) return absl::OkStatus();  // It was never suspended.
  HOSTWAVE_ASSIGN_OR_RETURN(
      const std::vector<std::string> held,
      FindHeldWorkloads(api, installed, job.namespace_()));
  HOSTWAVE_RETURN_IF_ERROR(ReleaseWorkloads(api, held, job, run));
  const auto resume = [&](const json& object) -> absl::StatusOr<json> {
    // An earlier release deactivated Workloads without labelling them.
    HOSTWAVE_ASSIGN_OR_RETURN(const std::vector<std::string> workloads,
                              FindKueueWorkloads(api, installed, object));
    HOSTWAVE_RETURN_IF_ERROR(ReleaseWorkloads(api, workloads, job, run));
    json patch;
    if (!IsHeldBy(object, run)) return patch;
    if (!GetAnnotation(object, gke_labels::kPreviousState).is_null()) {
      patch[json::json_pointer((*resource)->suspend_field)] = false;
    }
    MutableAnnotation(patch, gke_labels::kHeldBy) = nullptr;
    MutableAnnotation(patch, gke_labels::kPreviousState) = nullptr;
    return patch;
  };
  return IgnoreNotFound(
      api.Edit((*resource)->GetPath(job.namespace_(), job.name()), resume)
          .status());
}

}  // namespace

v1::ActionResult ToActionResult(const absl::Status& status) {
  v1::ActionResult result;
  result.set_message(std::string(status.message()));
  result.set_outcome(ToOutcome(status.code()));
  return result;
}

v1::ActionResult ApplyKubernetesAction(KubeApi& api, const v1::Action& action) {
  switch (action.kind_case()) {
    case v1::Action::kEvict:
      return EvictPod(api, action.evict());
    case v1::Action::kDeletePod:
      return ToActionResult(DeletePod(api, action.delete_pod()));
    case v1::Action::kSuspend:
      return ToActionResult(SuspendJob(api, action.suspend(), action.run()));
    case v1::Action::kResume:
      return ToActionResult(ResumeJob(api, action.resume(), action.run()));
    default:
      return ToActionResult(ApplyNodeAction(api, action));
  }
}

}  // namespace hostwave
