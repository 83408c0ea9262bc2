#include "kubernetes/events.h"

#include <array>
#include <string>

#include "base/status.h"
#include "base/times.h"

namespace hostwave {
namespace {

absl::Status PostEvent(KubeApi& api, const v1::RunEvent& event,
                       const char* reason, const json& object) {
  const std::string time = FormatTimestamp(FromProto(event.time()));
  const json body = {
      {"metadata", {{"generateName", "hostwave-"}}},
      {"involvedObject", object},
      {"type", event.kind() == v1::RunEvent::ACTION ? "Normal" : "Warning"},
      {"reason", reason},
      {"message", event.message()},
      {"source", {{"component", "hostwave"}}},
      {"firstTimestamp", time},
      {"lastTimestamp", time},
      {"count", 1}};
  const std::string path =
      kEvents.GetPath(object.value("namespace", "default"));
  // A duplicate Event is harmless, and a lost one does not justify a retry.
  const HttpRequest request = {.method = "POST",
                               .path = path,
                               .body = Serialize(body),
                               .idempotent = Idempotent::kYes,
                               .timeout = absl::Seconds(5),
                               .retry = false};
  return api.http().FetchBody(request).status();
}

}  // namespace

absl::Status PostEvents(KubeApi& api, const v1::RunEvent& event) {
  const auto post_on_nodes = [&](const char* reason, const auto& nodes) {
    for (const std::string& node : nodes) {
      // The kubelet too uses a node's name as its UID.
      const json object = {{"apiVersion", "v1"},
                           {"kind", "Node"},
                           {"name", node},
                           {"uid", node}};
      HOSTWAVE_RETURN_IF_ERROR(PostEvent(api, event, reason, object));
    }
    return absl::OkStatus();
  };
  const auto post_on_job = [&](const char* reason, const v1::WorkloadRef& job) {
    const json object = {{"apiVersion", job.api_version()},
                         {"kind", job.kind()},
                         {"namespace", job.namespace_()},
                         {"name", job.name()},
                         {"uid", job.uid()}};
    return PostEvent(api, event, reason, object);
  };
  if (event.kind() == v1::RunEvent::FAILURE) {
    return post_on_nodes("HostwaveFailed", event.nodes());
  }
  if (event.kind() == v1::RunEvent::LATE) {
    return post_on_nodes("HostwaveLate", event.nodes());
  }
  if (event.result().outcome() != v1::ActionResult::DONE &&
      event.result().outcome() != v1::ActionResult::ACCEPTED) {
    return absl::OkStatus();
  }
  const v1::Action& action = event.action();
  switch (action.kind_case()) {
    case v1::Action::kCordon:
      return post_on_nodes("HostwaveCordoned",
                           std::array{action.cordon().name()});
    case v1::Action::kStartMaintenance:
      return post_on_nodes("HostwaveTriggered",
                           action.start_maintenance().nodes());
    case v1::Action::kRelease:
      return post_on_nodes("HostwaveReleased",
                           std::array{action.release().name()});
    case v1::Action::kSuspend:
      return post_on_job("HostwaveSuspended", action.suspend());
    case v1::Action::kResume:
      return post_on_job("HostwaveResumed", action.resume());
    default:
      return absl::OkStatus();
  }
}

}  // namespace hostwave
