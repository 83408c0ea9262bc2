#include "diagnose/clues.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "base/times.h"
#include "diagnose/queries.h"
#include "model/gke_labels.h"

namespace hostwave {
namespace {

using v1::Clue;
using Source = v1::EvidenceSource;

constexpr std::pair<absl::string_view, Clue::Cause> kNodeEventCauses[] = {
    {"CustomerTriggeredMaintenance", Clue::HOST_MAINTENANCE},
    {"PerformMaintenanceSuccess", Clue::HOST_MAINTENANCE},
    {"MaintenanceWindowStarted", Clue::HOST_MAINTENANCE},
    {"MaintenanceStarted", Clue::HOST_MAINTENANCE},
    {"TerminateOnHostMaintenance", Clue::HOST_MAINTENANCE},
    {"PodEvictionComplete", Clue::NONE},  // It follows a preemption too.
    {"MaintenanceWindowScheduled", Clue::NONE},
    {"NodeMaintenanceScheduled", Clue::NONE},
    {"MaintenanceWindowRescheduled", Clue::NONE},
    {"MaintenanceWindowCancelled", Clue::NONE},
    {"MaintenanceWindowCleared", Clue::NONE},
    {"OOMKilling", Clue::OUT_OF_MEMORY},
    {"SystemOOM", Clue::OUT_OF_MEMORY},
    {"NodeNotReady", Clue::NONE},
    {"Rebooted", Clue::NONE},
};

bool IsFinite(absl::Time time) {
  return time != absl::InfinitePast() && time != absl::InfiniteFuture();
}

// The clue for a maintenance that was ongoing on `node` at `observed_at`.
std::optional<Clue> FindOngoingMaintenance(const Node& node,
                                           absl::Time observed_at) {
  const bool ongoing = node.maintenance && node.maintenance->ongoing;
  if (!ongoing && !node.maintenance_active) return std::nullopt;
  const auto is_maintenance_taint = [](const Taint& taint) {
    return taint.key == gke_labels::kImpendingTerminationTaint ||
           taint.key == gke_labels::kWindowStartedTaint;
  };
  if (!ongoing && node.ready &&
      std::ranges::any_of(node.taints, is_maintenance_taint) &&
      !node.labels.Has(gke_labels::kActiveMaintenance)) {
    // These taints are also set for reboots, and can be stale.
    return MakeClue(Source::NODES, Clue::NONE, "has a maintenance taint",
                    observed_at);
  }
  if (ongoing && node.maintenance->start <= observed_at) {
    return MakeClue(Source::NODES, Clue::HOST_MAINTENANCE,
                    "its maintenance window opened", node.maintenance->start,
                    kTimeToStop);
  }
  if (!node.ready && IsFinite(node.ready_changed)) {
    return MakeClue(Source::NODES, Clue::HOST_MAINTENANCE,
                    "went down, and is marked as under maintenance",
                    node.ready_changed);
  }
  const absl::Duration duration = node.ready ? kTimeToStop : kMaxHostOutage;
  return MakeClue(Source::NODES, Clue::HOST_MAINTENANCE,
                  "is marked as under maintenance, begun after this",
                  observed_at - duration, duration);
}

void AddNodeClues(const Fleet& fleet, const Node& node, absl::Time observed_at,
                  std::vector<Clue>& clues) {
  const auto add_clue = [&](absl::string_view text, absl::Time time) {
    if (!IsFinite(time)) return;
    clues.emplace_back(MakeClue(Source::NODES, Clue::NONE, text, time))
        .set_node(node.name);
  };
  add_clue("joined the cluster", node.created);
  add_clue(node.ready ? "became Ready" : "stopped being Ready",
           node.ready_changed);
  if (const Instance* instance = fleet.FindInstance(node.name))
    add_clue("its VM started", instance->last_start);
  if (std::optional<Clue> clue = FindOngoingMaintenance(node, observed_at))
    clues.emplace_back(*std::move(clue)).set_node(node.name);
}

// `reason` is from a pod's status, DisruptionTarget condition or Event.
Clue::Cause GetPodCause(absl::string_view reason) {
  return absl::StartsWith(reason, "Preempt") ? Clue::PREEMPTION : Clue::OTHER;
}

Clue::Cause GetContainerCause(const Termination& termination) {
  if (termination.reason == "OOMKilled") return Clue::OUT_OF_MEMORY;
  // 137 (SIGKILL) and 143 (SIGTERM) are external signals. The runtime reports
  // 255 for a container that a reboot terminated.
  const bool was_killed =
      termination.exit_code == 137 || termination.exit_code == 143 ||
      (termination.exit_code == 255 && termination.reason == "Unknown");
  return termination.exit_code == 0 || was_killed ? Clue::NONE
                                                  : Clue::APPLICATION;
}

void AddPodClues(const Pod& pod, std::vector<Clue>& clues) {
  const auto add_clue = [&](Clue::Cause cause, absl::string_view text,
                            absl::Time time) {
    if (!IsFinite(time)) return;
    Clue& clue = clues.emplace_back(MakeClue(Source::PODS, cause, text, time));
    clue.set_pod(QualifyName(pod));
    clue.set_node(pod.node);
  };
  add_clue(Clue::NONE, "was created", pod.created);
  for (const Termination& termination : pod.terminations) {
    if (termination.container.empty()) {
      add_clue(GetPodCause(termination.reason),
               "was stopped: " + termination.reason, termination.time);
      continue;
    }
    add_clue(
        GetContainerCause(termination),
        absl::StrCat("container ", termination.container, " ended: ",
                     termination.reason, ", exit code ", termination.exit_code,
                     termination.restarts > 0
                         ? ", " + FormatCount(termination.restarts, "restart")
                         : ""),
        termination.time);
  }
}

void AddEventClue(const Event& event, absl::Time time,
                  std::vector<Clue>& clues) {
  if (!IsFinite(time)) return;
  const std::string& reason = event.reason;
  if (event.object_kind == "Node") {
    if (std::optional<Clue> clue = ParseNodeEvent(Source::EVENTS, reason, time))
      clues.emplace_back(*std::move(clue)).set_node(event.object_name);
  } else if (event.object_kind == "Pod" &&
             (reason == "Preempted" || reason == "Evicted")) {
    clues.push_back(
        MakeClue(Source::EVENTS, GetPodCause(reason), reason, time));
    clues.back().set_pod(event.object_ns + "/" + event.object_name);
  }
}

}  // namespace

Clue MakeClue(Source::Kind source, Clue::Cause cause, absl::string_view text,
              absl::Time time, absl::Duration duration) {
  Clue clue;
  clue.set_source(source);
  clue.set_cause(cause);
  clue.set_text(std::string(text));
  *clue.mutable_time() = ToProto(time);
  if (duration > absl::ZeroDuration())
    *clue.mutable_until() = ToProto(time + duration);
  return clue;
}

Clue MakeEventClue(Source::Kind source, Clue::Cause cause,
                   absl::string_view text, absl::Time time) {
  return MakeClue(
      source, cause, text, time,
      cause == Clue::HOST_MAINTENANCE ? kTimeToStop : absl::ZeroDuration());
}

std::optional<Clue> ParseNodeEvent(Source::Kind source,
                                   absl::string_view reason, absl::Time time) {
  for (const auto& [name, cause] : kNodeEventCauses) {
    if (name == reason) return MakeEventClue(source, cause, reason, time);
  }
  return std::nullopt;
}

std::vector<Clue> CollectFleetClues(const Fleet& fleet,
                                    absl::Span<const PodId> pods,
                                    absl::Time now) {
  std::vector<Clue> clues;
  const absl::Time observed_at = fleet.facts().captured.value_or(now);
  for (const NodeId id : fleet.nodes().ids()) {
    AddNodeClues(fleet, fleet.node(id), observed_at, clues);
  }
  for (const PodId id : pods) AddPodClues(fleet.pod(id), clues);
  for (const Event* event : fleet.events()) {
    AddEventClue(*event, event->first, clues);
    if (event->last != event->first) AddEventClue(*event, event->last, clues);
  }
  return clues;
}

}  // namespace hostwave
