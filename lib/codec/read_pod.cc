#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "codec/fields.h"
#include "codec/objects.h"
#include "codec/quantity.h"
#include "model/derived_annotations.h"
#include "model/gke_labels.h"

namespace hostwave {
namespace {

std::shared_ptr<const Placement> ReadPlacement(const Json& node_selector,
                                               const Json& affinity,
                                               const Json& tolerations) {
  Placement placement{.node_selector = ReadLabels(node_selector)};
  if (affinity) placement.affinity.emplace();
  for (const Json& term : affinity["nodeSelectorTerms"].GetItems()) {
    placement.affinity->push_back({ReadRequirements(term["matchExpressions"]),
                                   ReadRequirements(term["matchFields"])});
  }
  const Json::List items = tolerations.GetItems();
  placement.tolerations.reserve(items.size());
  for (const Json& toleration : items) {
    const absl::string_view op = toleration["operator"].GetText();
    placement.tolerations.push_back(
        {.key = toleration["key"].GetString(),
         .op = ParseEnumName<Toleration::Op>(op.empty() ? "Equal" : op)
                   .value_or(Toleration::Op::kInvalid),
         .value = toleration["value"].GetString(),
         .effect = Read<TaintEffect>(toleration["effect"])});
  }
  if (placement == Placement()) return nullptr;
  return std::make_shared<const Placement>(std::move(placement));
}

Resources MaxResources(const Resources& a, const Resources& b) {
  return {std::max(a.cpu_millis, b.cpu_millis),
          std::max(a.memory_bytes, b.memory_bytes), std::max(a.gpus, b.gpus),
          std::max(a.tpus, b.tpus), std::max(a.pods, b.pods)};
}

// Capped, so that no number of containers can overflow it.
Resources SumResources(Resources a, const Resources& b) {
  a += b;
  return {std::min(a.cpu_millis, kMaxQuantity),
          std::min(a.memory_bytes, kMaxQuantity), std::min(a.gpus, kMaxCount),
          std::min(a.tpus, kMaxCount)};
}

// Returns a container's requests. Sets `pod.constrained` for a host port or an
// unmodelled resource.
Resources ReadContainer(const Json& container, Pod& pod) {
  const Json resources = container["resources"];
  Resources requests;
  // A missing request defaults to the limit.
  for (const Json& amounts : {resources["limits"], resources["requests"]}) {
    for (const Json& amount : amounts.GetMembers()) {
      if (ReadResource(amount, requests) ||
          amount.key() == "ephemeral-storage" ||
          (amount.is_text() && amount.GetText() == "0")) {
        continue;
      }
      pod.constrained = true;
      pod.claims_devices |= absl::StartsWith(amount.key(), "nvidia.com/");
    }
  }
  for (const Json& port : container["ports"].GetItems()) {
    pod.constrained |= port["hostPort"].GetInt() != 0;
  }
  return requests;
}

// During an in-place resize the scheduler counts the larger of `requested` and
// what `status` shows as allocated or in use. It disregards an infeasible
// request.
Resources ApplyResize(const Resources& requested, const Json& status,
                      bool is_infeasible) {
  const Json in_use = status["resources"];
  if (!in_use) return requested;
  const Resources actual =
      MaxResources(ReadResources(in_use["requests"]),
                   ReadResources(status["allocatedResources"]));
  Resources counted = MaxResources(requested, actual);
  if (is_infeasible) {  // Only CPU and memory can be resized.
    counted.cpu_millis = actual.cpu_millis;
    counted.memory_bytes = actual.memory_bytes;
  }
  return counted;
}

void ReadRequests(const Json& spec, const Json& status, Pod& pod) {
  const bool is_infeasible =
      FindCondition(status, "PodResizePending")["reason"].GetText() ==
      "Infeasible";
  const auto read_resized = [&](const Json& container, const char* statuses) {
    const Resources requested = ReadContainer(container, pod);
    for (const Json& entry : status[statuses].GetItems()) {
      if (entry["name"].GetText() == container["name"].GetText())
        return ApplyResize(requested, entry, is_infeasible);
    }
    return requested;
  };
  // A sidecar runs concurrently with later init containers and main containers.
  Resources running;
  Resources peak;
  for (const Json& container : spec["initContainers"].GetItems()) {
    const bool is_sidecar = container["restartPolicy"].GetText() == "Always";
    const Resources total = SumResources(
        running, is_sidecar ? read_resized(container, "initContainerStatuses")
                            : ReadContainer(container, pod));
    if (is_sidecar) running = total;
    peak = MaxResources(peak, total);
  }
  for (const Json& container : spec["containers"].GetItems()) {
    running =
        SumResources(running, read_resized(container, "containerStatuses"));
  }
  peak = MaxResources(peak, running);
  for (const Json& amount : spec["resources"]["requests"].GetMembers()) {
    ReadResource(amount, peak);
  }
  if (spec["resources"]["requests"])
    peak = ApplyResize(peak, status, is_infeasible);
  pod.requests = SumResources(peak, ReadResources(spec["overhead"]));
  pod.requests.pods = 1;
}

// Whether a hostPath volume can hold the pod's data: it is mounted for writing,
// and is not a device, a socket or a system directory.
bool IsDataHostPath(const Json& spec, const Json& volume) {
  constexpr absl::string_view kSystemDirectories[] = {"/bin/",
                                                      "/dev/",
                                                      "/etc/",
                                                      "/home/kubernetes/",
                                                      "/lib/",
                                                      "/lib64/",
                                                      "/proc/",
                                                      "/run/",
                                                      "/sbin/",
                                                      "/sys/",
                                                      "/tmp/",
                                                      "/usr/",
                                                      "/var/log/",
                                                      "/var/run/",
                                                      "/var/lib/kubelet/",
                                                      "/var/lib/tcpx/",
                                                      "/var/lib/tcpxo/"};
  const std::string path = volume["hostPath"]["path"].GetString() + "/";
  for (const absl::string_view directory : kSystemDirectories) {
    if (absl::StartsWith(path, directory)) return false;
  }
  bool is_mounted = false;
  for (const Json& container : spec["containers"].GetItems()) {
    for (const Json& mount : container["volumeMounts"].GetItems()) {
      if (mount["name"].GetText() != volume["name"].GetText()) continue;
      if (!mount["readOnly"].GetBool()) return true;
      is_mounted = true;
    }
  }
  return !is_mounted;  // A trimmed dump may omit the mounts.
}

void ReadConstraints(const Json& spec, Pod& pod) {
  const Json affinity = spec["affinity"];
  pod.repels =
      !affinity["podAntiAffinity"][kRequiredAffinity].GetItems().empty();
  // KAI's pods request a share of a GPU by annotation.
  pod.claims_devices |= !spec["resourceClaims"].GetItems().empty() ||
                        pod.annotations.Has("gpu-fraction") ||
                        pod.annotations.Has("gpu-memory");
  // With its containers omitted, it may request all of a node's accelerators.
  pod.constrained |=
      spec["containers"].GetItems().empty() || pod.repels ||
      pod.claims_devices ||
      !affinity["podAffinity"][kRequiredAffinity].GetItems().empty();
  for (const Json& spread : spec["topologySpreadConstraints"].GetItems()) {
    pod.constrained |=
        spread["whenUnsatisfiable"].GetText() != "ScheduleAnyway";
  }
  for (const Json& volume : spec["volumes"].GetItems()) {
    if (const Json claim = volume["persistentVolumeClaim"]) {
      pod.volume_claims.push_back(claim["claimName"].GetString());
      pod.constrained = true;
    } else if (const Json empty_dir = volume["emptyDir"]) {
      pod.disk_empty_dir |= empty_dir["medium"].GetText().empty();
    } else if (volume["ephemeral"]) {
      // Kubernetes names the claim after the pod and the volume.
      pod.volume_claims.push_back(
          absl::StrCat(pod.name, "-", volume["name"].GetText()));
      pod.constrained = true;
    } else if (volume["gcePersistentDisk"]) {
      pod.constrained = true;
    } else if (volume["hostPath"]) {
      pod.writes_host_path |= IsDataHostPath(spec, volume);
    }
  }
}

void ReadEvictionResponders(const Json& spec, Pod& pod) {
  std::vector<absl::string_view> names;
  for (const Json& responder : spec["evictionResponders"].GetItems())
    names.push_back(responder["name"].GetText());
  if (names.empty()) return;
  pod.annotations = pod.annotations.With(
      derived_annotations::kEvictionResponders, absl::StrJoin(names, ","));
}

// When the last of the pod's conditions changed.
absl::Time GetLastTransitionTime(const Json& status) {
  absl::Time last = absl::InfinitePast();
  for (const Json& condition : status["conditions"].GetItems()) {
    last = std::max(last, condition["lastTransitionTime"].GetTime());
  }
  return last;
}

std::vector<Termination> ReadTerminations(const Json& status) {
  std::vector<Termination> terminations;
  if (const Json reason = status["reason"]) {
    terminations.push_back(
        {.reason = reason.GetString(), .time = GetLastTransitionTime(status)});
  }
  if (const Json target = FindCondition(status, "DisruptionTarget");
      target["status"].GetText() == "True") {
    terminations.push_back({.reason = target["reason"].GetString(),
                            .time = target["lastTransitionTime"].GetTime()});
  }
  for (const bool init : {true, false}) {
    for (const Json& container :
         status[init ? "initContainerStatuses" : "containerStatuses"]
             .GetItems()) {
      for (const char* state : {"lastState", "state"}) {
        const Json terminated = container[state]["terminated"];
        // An init container that succeeds is part of a pod's start.
        if (!terminated || (init && terminated["exitCode"].GetInt() == 0))
          continue;
        terminations.push_back({.container = container["name"].GetString(),
                                .reason = terminated["reason"].GetString(),
                                .exit_code = terminated["exitCode"].GetInt(),
                                .restarts = container["restartCount"].GetInt(),
                                .time = terminated["finishedAt"].GetTime()});
      }
    }
  }
  return terminations;
}

void ReadStatus(const Json& status, Pod& pod) {
  if (pod.node.empty()) pod.phase = PodPhase::kPending;
  Read(status["phase"], pod.phase);
  // Every running pod has conditions, so the dump omitted them if it has none.
  // Counting it as unready would make its disruption appear harmless.
  pod.ready =
      status["conditions"].GetItems().empty()
          ? pod.phase == PodPhase::kRunning
          : FindCondition(status, "Ready")["status"].GetText() == "True";
}

// Returns the entry for the contents of `sources`; calls `create` on a miss.
auto GetOrCreate(auto& cache, std::string& key,
                 std::initializer_list<Json> sources, auto create) {
  // Pods of one template are adjacent, so a small cache has a high hit rate.
  constexpr size_t kCacheSize = 1024;
  if (cache.size() >= kCacheSize) cache.clear();
  key.clear();
  for (const Json& source : sources) source.AppendCacheKey(key);
  const auto [entry, added] = cache.try_emplace(key);
  if (added) entry->second = create();
  return entry->second;
}

}  // namespace

Pod PodReader::Read(const Json& object) {
  const Json metadata = object["metadata"];
  const Json spec = object["spec"];
  const Json status = object["status"];
  const Json labels = metadata["labels"];
  const Json node_selector = spec["nodeSelector"];
  const Json affinity = spec["affinity"]["nodeAffinity"][kRequiredAffinity];
  const Json tolerations = spec["tolerations"];
  Pod pod{
      .ns = ReadNamespace(metadata),
      .name = metadata["name"].GetString(),
      .uid = metadata["uid"].GetString(),
      .node = spec["nodeName"].GetString(),
      .labels = GetOrCreate(labels_, cache_key_, {labels},
                            [&] { return ReadLabels(labels); }),
      .annotations = ReadAnnotations(object),
      .controller = ReadOwner(metadata),
      .gang = spec["schedulingGroup"]["podGroupName"].GetString(),
      .placement = GetOrCreate(
          placements_, cache_key_, {node_selector, affinity, tolerations},
          [&] { return ReadPlacement(node_selector, affinity, tolerations); }),
      .mirror = static_cast<bool>(
          metadata["annotations"]["kubernetes.io/config.mirror"]),
      .grace_period =
          absl::Seconds(spec["terminationGracePeriodSeconds"].GetNumber(30)),
      .terminating = static_cast<bool>(metadata["deletionTimestamp"]),
      .created = metadata["creationTimestamp"].GetTime(),
      .terminations = ReadTerminations(status),
      .runs_once = spec["restartPolicy"].GetText("Always") != "Always",
  };
  // A service's pod group is for scheduling, and need not stop together.
  if (!pod.gang.empty() && spec["restartPolicy"].GetText() == "Always") {
    pod.annotations = pod.annotations.With(gke_labels::kSchedulingGroup,
                                           std::exchange(pod.gang, ""));
  }
  ReadEvictionResponders(spec, pod);
  ReadRequests(spec, status, pod);
  ReadConstraints(spec, pod);
  ReadStatus(status, pod);
  hostwave::Read(object[kExtensionKey], pod);
  return pod;
}

}  // namespace hostwave
