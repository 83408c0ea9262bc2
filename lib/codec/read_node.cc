#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/times.h"
#include "codec/fields.h"
#include "codec/objects.h"
#include "model/derived_annotations.h"
#include "model/gke_labels.h"
#include "model/hardware.h"

namespace hostwave {
namespace {

namespace names = gke_labels;

// Parses the annotation's event. Ignores an ongoing one that ends before
// `scheduled`: the annotation can be stale once the label names the next event.
absl::StatusOr<std::optional<MaintenanceEvent>> ParseAnnotatedEvent(
    absl::string_view text, std::optional<absl::Time> scheduled) {
  if (text.empty()) return std::nullopt;
  thread_local JsonParser parser;
  HOSTWAVE_ASSIGN_OR_RETURN(const Json json, parser.Parse(text));
  std::optional<MaintenanceEvent> event = ReadMaintenanceEvent(json);
  if (event && event->ongoing &&
      scheduled > json["window_end_time"]
                      .Or(json["windowEndTime"])
                      .GetTime(absl::InfiniteFuture())) {
    event.reset();
  }
  HOSTWAVE_RETURN_IF_ERROR(parser.TakeError(json));
  return event;
}

absl::Status ReadNodeMaintenance(Node& node) {
  std::optional<absl::Time> scheduled;
  if (const auto text = node.labels.Find(names::kScheduledMaintenance)) {
    uint32_t seconds = 0;
    if (!absl::SimpleAtoi(*text, &seconds)) {
      return Invalid("label ", names::kScheduledMaintenance,
                     ": expected seconds since 1970, found \"", *text, "\"");
    }
    scheduled = absl::FromUnixSeconds(seconds);
  }
  const auto annotated = ParseAnnotatedEvent(
      node.annotations.Get(names::kUpcomingMaintenance), scheduled);
  // Google documents the label but not the annotation, so the label is enough.
  if (!annotated.ok() && !scheduled) {
    return AddContext(absl::StrCat("annotation ", names::kUpcomingMaintenance),
                      annotated.status());
  }
  node.maintenance = annotated.value_or(std::nullopt);
  if (scheduled) {
    if (!node.maintenance) node.maintenance.emplace();
    node.maintenance->start = *scheduled;
  }
  if (node.maintenance && node.labels.Has(names::kActiveMaintenance)) {
    node.maintenance->ongoing = true;
  }
  return absl::OkStatus();
}

void ReadLifecycleConditions(const Json& status, Node& node) {
  std::vector<absl::string_view> types;
  for (const Json& condition : status["conditions"].GetItems()) {
    const absl::string_view type = condition["type"].GetText();
    if ((type == "MaintenancePlanned" || type == "DrainInProgress" ||
         type == "MaintenanceInProgress") &&
        condition["status"].GetText() == "True") {
      types.push_back(type);
    }
  }
  if (types.empty()) return;
  std::ranges::sort(types);
  node.annotations = node.annotations.With(
      derived_annotations::kLifecycleConditions, absl::StrJoin(types, ","));
}

}  // namespace

absl::Status ReadNodeState(Node& node) {
  const Labels& labels = node.labels;
  HOSTWAVE_RETURN_IF_ERROR(ReadNodeMaintenance(node));
  node.maintenance_requested = labels.Get(names::kPerformMaintenance) == "true";
  node.maintenance_active = labels.Has(names::kActiveMaintenance);
  node.faulty = labels.Has(names::kFaultBehavior) ||
                labels.Has(names::kReportAndReplaceStatus) ||
                (node.maintenance && IsFailure(*node.maintenance));
  node.held_by = std::string(node.annotations.Get(names::kHeldBy));
  for (const Taint& taint : node.taints) {
    if (taint.key == names::kWaitingTaint) node.awaited_by = taint.value;
    node.maintenance_active |= taint.key == names::kImpendingTerminationTaint ||
                               taint.key == names::kWindowStartedTaint;
  }
  if (const auto end = node.annotations.Get(names::kEndOfLife); !end.empty()) {
    HOSTWAVE_ASSIGN_OR_RETURN(
        node.end_of_life,
        AddContext(absl::StrCat("annotation ", names::kEndOfLife),
                   ParseTimestamp(end)));
  }
  return absl::OkStatus();
}

Node ReadNode(const Json& object) {
  const Json metadata = object["metadata"];
  const Json spec = object["spec"];
  const Json status = object["status"];
  const Json info = status["nodeInfo"];
  const Json ready = FindCondition(status, "Ready");
  const Json extension = object[kExtensionKey];
  Node node{
      .name = metadata["name"].GetString(),
      .uid = metadata["uid"].GetString(),
      .resource_version = metadata["resourceVersion"].GetString(),
      .provider_id = spec["providerID"].GetString(),
      .labels = ReadLabels(metadata["labels"]),
      .annotations = ReadAnnotations(object),
      .taints = Read<std::vector<Taint>>(spec["taints"]),
      .hardware = Read<Hardware>(extension["hardware"]),
      .allocatable = ReadResources(status["allocatable"]),
      .capacity = ReadResources(status["capacity"]),
      .version =
          std::string(absl::StripPrefix(info["kubeletVersion"].GetText(), "v")),
      .boot_id = info["bootID"].GetString(),
      .created = metadata["creationTimestamp"].GetTime(),
      .ready = ready["status"].GetText("True") == "True",
      .ready_changed = ready["lastTransitionTime"].GetTime(),
      .cordoned = spec["unschedulable"].GetBool(),
      .extended_resources = ReadExtendedResources(status["allocatable"]),
  };
  ReadLifecycleConditions(status, node);
  if (const Json state = extension["state"]) {
    Read(state, node);
  } else if (const absl::Status read = ReadNodeState(node); !read.ok()) {
    metadata.SetError(read.message());
  }
  return node;
}

ResourceSlice ReadResourceSlice(const Json& object) {
  const Json spec = object["spec"];
  const auto blocks_pods = [](const Json& taint) {
    const absl::string_view effect = taint["effect"].GetText();
    return effect == "NoSchedule" || effect == "NoExecute";
  };
  const auto is_usable = [&](const Json& device) {
    // v1beta1 nests a device's fields under `basic`.
    return std::ranges::none_of(device["basic"].Or(device)["taints"].GetItems(),
                                blocks_pods);
  };
  return {.name = object["metadata"]["name"].GetString(),
          .node = spec["nodeName"].GetString(),
          .driver = spec["driver"].GetString(),
          .usable_devices = static_cast<int32_t>(
              std::ranges::count_if(spec["devices"].GetItems(), is_usable))};
}

}  // namespace hostwave
