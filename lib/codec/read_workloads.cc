#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/yaml.h"
#include "codec/fields.h"
#include "codec/objects.h"
#include "model/gke_labels.h"

namespace hostwave {
namespace {

constexpr absl::string_view kDisruptionTarget = "DisruptionTarget";
constexpr absl::string_view kPodFailurePolicy = "PodFailurePolicy";

constexpr absl::string_view kKindsWithScale[] = {
    "Deployment", "LeaderWorkerSet", "ReplicaSet", "ReplicationController",
    "Rollout",    "StatefulSet"};
constexpr absl::string_view kKindsWithoutScale[] = {
    "AppWrapper", "CronJob", "DaemonSet", "JAXJob",     "Job",        "JobSet",
    "MPIJob",     "MXJob",   "PaddleJob", "PyTorchJob", "RayCluster", "RayJob",
    "RayService", "TFJob",   "TrainJob",  "XGBoostJob"};

std::optional<Pdb::Amount> ReadAmount(const Json& json) {
  if (!json) return std::nullopt;
  Pdb::Amount amount{.percent = json.is_text()};
  if (!amount.percent) {
    amount.value = json.GetInt();
  } else if (absl::string_view text = json.GetText();
             !absl::ConsumeSuffix(&text, "%") ||
             !absl::SimpleAtoi(text, &amount.value)) {
    amount.value = -1;
  }
  if (amount.value < 0 || (amount.percent && amount.value > 100)) {
    json.SetTypeError("a count such as 2, or a percentage such as \"25%\"");
  }
  return amount;
}

std::optional<Pdb::Status> ReadCurrentStatus(const Json& object) {
  const Json status = object["status"];
  const Json observed = status["observedGeneration"];
  // A sync that fails does not advance the observed generation.
  const bool failed =
      FindCondition(status, "DisruptionAllowed")["reason"].GetText() ==
      "SyncFailed";
  if (!failed &&
      !(observed &&
        observed.GetInt64() == object["metadata"]["generation"].GetInt64())) {
    return std::nullopt;
  }
  Pdb::Status current{.sync_failed = failed};
  Read(status, current);
  return current;
}

// CSI drivers name the node by a label of their own, such as
// topology.topolvm.io/node or openebs.io/nodename.
bool IsNodeIdentityLabel(absl::string_view key) {
  const absl::string_view name = key.substr(key.rfind('/') + 1);
  return std::ranges::any_of(
      std::array{"node", "nodename", "node-name", "nodeid", "node-id", "host",
                 "hostname"},
      [&](const char* suffix) {
        return absl::EndsWithIgnoreCase(name, suffix);
      });
}

// Whether a volume can be reached from one node only.
bool IsPinnedToHost(const Json& spec) {
  for (const Json& term :
       spec["nodeAffinity"]["required"]["nodeSelectorTerms"].GetItems()) {
    if (!term["matchFields"].GetItems().empty()) return true;
    for (const Json& expression : term["matchExpressions"].GetItems()) {
      if (IsNodeIdentityLabel(expression["key"].GetText())) return true;
    }
  }
  return spec["local"] || spec["hostPath"];
}

bool HasFinished(const Json& status) {
  const auto is_final = [](absl::string_view state) {
    return state == "Complete" || state == "Completed" ||
           state == "Succeeded" || state == "Failed";
  };
  for (const Json& condition : status["conditions"].GetItems()) {
    if (is_final(condition["type"].GetText()) &&
        condition["status"].GetText() == "True")
      return true;
  }
  return is_final(status["phase"].GetText());
}

std::string FindSuspendManager(const Json& metadata) {
  for (const Json& entry : metadata["managedFields"].GetItems()) {
    const Json spec = entry["fieldsV1"]["f:spec"];
    if (spec["f:suspend"] || spec["f:runPolicy"]["f:suspend"])
      return entry["manager"].GetString();
  }
  return "";
}

void SetRetries(int32_t allowed, int32_t used, Controller& controller) {
  controller.retries_used = std::max(0, used);
  controller.retries_left =
      std::max(allowed, controller.retries_used) - controller.retries_used;
}

// The action of the first podFailurePolicy rule on DisruptionTarget; empty if
// there is none.
absl::string_view FindDisruptionAction(const Json& job_spec) {
  for (const Json& rule : job_spec["podFailurePolicy"]["rules"].GetItems()) {
    for (const Json& condition : rule["onPodConditions"].GetItems()) {
      if (condition["type"].GetText() == kDisruptionTarget)
        return rule["action"].GetText();
    }
  }
  return "";
}

// The reason of the Failed condition that disruptions lead to.
absl::string_view GetFailureReason(const Json& job_spec) {
  if (FindDisruptionAction(job_spec) == "FailJob") return kPodFailurePolicy;
  if (!job_spec["backoffLimitPerIndex"]) return "BackoffLimitExceeded";
  return job_spec["maxFailedIndexes"] ? "MaxFailedIndexesExceeded"
                                      : "FailedIndexes";
}

bool IsEmptyOrContains(const Json& list, absl::string_view text) {
  const Json::List items = list.GetItems();
  return items.empty() || std::ranges::any_of(items, [&](const Json& item) {
           return item.GetText() == text;
         });
}

// The action of the first of a JobSet's rules that matches a disrupted Job.
absl::string_view FindJobSetAction(const Json& rules,
                                   const Json& replicated_job) {
  const absl::string_view reason =
      GetFailureReason(replicated_job["template"]["spec"]);
  // Patterns are not evaluated. One matches if it names the pod condition or
  // the reason's cause, as the Job's failure message does.
  const auto matches_message = [&](const Json& pattern) {
    return reason == kPodFailurePolicy
               ? absl::StrContains(pattern.GetText(), kDisruptionTarget)
               : absl::StrContains(pattern.GetText(), "backoff limit");
  };
  for (const Json& rule : rules.GetItems()) {
    const Json::List patterns = rule["onJobFailureMessagePatterns"].GetItems();
    if (IsEmptyOrContains(rule["onJobFailureReasons"], reason) &&
        IsEmptyOrContains(rule["targetReplicatedJobs"],
                          replicated_job["name"].GetText()) &&
        (patterns.empty() || std::ranges::any_of(patterns, matches_message))) {
      return rule["action"].GetText();
    }
  }
  return "RestartJobSet";
}

bool RequestsAccelerators(const Json& replicated_job) {
  const Json pod_spec = replicated_job["template"]["spec"]["template"]["spec"];
  return !pod_spec["resourceClaims"].GetItems().empty() ||
         std::ranges::any_of(
             pod_spec["containers"].GetItems(), [](const Json& container) {
               return ReadResources(container["resources"]["limits"])
                          .accelerators() > 0;
             });
}

// These two read how the failure policy counts a disruption.
void ReadJobRetries(const Json& spec, const Json& status, Controller& job) {
  const Json per_index = spec["backoffLimitPerIndex"];
  SetRetries(spec["backoffLimit"].GetInt(6), status["failed"].GetInt(), job);
  job.retries_per_index = static_cast<bool>(per_index);
  if (per_index) job.retries_left = per_index.GetInt();
  job.ignores_disruption = FindDisruptionAction(spec) == "Ignore";
}

void ReadJobSetRetries(const Json& spec, const Json& status,
                       Controller& job_set) {
  const Json policy = spec["failurePolicy"];
  SetRetries(policy["maxRestarts"].GetInt(),
             status["restartsCountTowardsMax"].GetInt(), job_set);
  Json::List jobs = spec["replicatedJobs"].GetItems();
  if (jobs.empty()) jobs.emplace_back();  // A trimmed dump: use the defaults.
  const bool uses_accelerators =
      std::ranges::any_of(jobs, RequestsAccelerators);
  job_set.ignores_disruption = true;
  for (const Json& job : jobs) {
    if ((uses_accelerators && !RequestsAccelerators(job)) ||
        FindDisruptionAction(job["template"]["spec"]) == "Ignore") {
      continue;
    }
    const absl::string_view action = FindJobSetAction(policy["rules"], job);
    if (action == "FailJobSet") job_set.retries_left = 0;
    job_set.ignores_disruption &=
        action == "RestartJobSetAndIgnoreMaxRestarts" ||
        action == "RestartJobAndIgnoreMaxRestarts";
  }
}

absl::StatusOr<bool> ReadGracefulTermination(absl::string_view yaml) {
  HOSTWAVE_ASSIGN_OR_RETURN(const std::string text, YamlToJson(yaml));
  JsonParser parser;
  HOSTWAVE_ASSIGN_OR_RETURN(const Json config, parser.Parse(text));
  return config["gracefulTermination"].GetBool();
}

}  // namespace

bool IsControllerKind(absl::string_view kind) {
  return std::ranges::contains(kKindsWithScale, kind) ||
         std::ranges::contains(kKindsWithoutScale, kind);
}

Controller ReadController(const Json& object, absl::string_view api_version,
                          absl::string_view kind) {
  const Json metadata = object["metadata"];
  const Json spec = object["spec"];
  Controller controller{.api_version = std::string(api_version),
                        .kind = std::string(kind),
                        .ns = ReadNamespace(metadata),
                        .name = metadata["name"].GetString(),
                        .uid = metadata["uid"].GetString(),
                        .labels = ReadLabels(metadata["labels"]),
                        .annotations = ReadAnnotations(object),
                        .controller = ReadOwner(metadata)};
  if (const Json extension = object[kExtensionKey]) {
    Read(spec["replicas"], controller.replicas);
    Read(extension, controller);
    return controller;
  }
  if (std::ranges::contains(kKindsWithScale, kind))
    controller.replicas = spec["replicas"].GetInt(1);
  controller.suspended =
      spec["suspend"].Or(spec["runPolicy"]["suspend"]).GetBool();
  controller.held_by =
      std::string(controller.annotations.Get(gke_labels::kHeldBy));
  controller.finished = HasFinished(object["status"]);
  controller.parallel_pod_management =
      spec["podManagementPolicy"].GetText() == "Parallel";
  controller.suspend_manager = FindSuspendManager(metadata);
  Read(spec["leaderWorkerTemplate"]["maxGroupRestarts"],
       controller.retries_left);
  // Volcano has a Job of its own.
  if (kind == "Job" && (api_version == "batch/v1" || api_version.empty())) {
    ReadJobRetries(spec, object["status"], controller);
  } else if (kind == "JobSet") {
    ReadJobSetRetries(spec, object["status"], controller);
  }
  return controller;
}

Pdb ReadPdb(const Json& object, absl::string_view api_version) {
  const Json spec = object["spec"];
  Pdb pdb{.ns = ReadNamespace(object["metadata"]),
          .name = object["metadata"]["name"].GetString(),
          .min_available = ReadAmount(spec["minAvailable"]),
          .max_unavailable = ReadAmount(spec["maxUnavailable"]),
          .unhealthy_policy =
              ParseEnumName<Pdb::UnhealthyPolicy>(
                  spec["unhealthyPodEvictionPolicy"].GetText("IfHealthyBudget"))
                  .value_or(Pdb::UnhealthyPolicy::kUnknown),
          .status = ReadCurrentStatus(object)};
  if (const Json selector = spec["selector"]) {
    pdb.selector = ReadRequirements(selector["matchExpressions"]);
    for (const Json& value : selector["matchLabels"].GetMembers()) {
      pdb.selector->push_back(
          {.key = std::string(value.key()), .values = {value.GetString()}});
    }
    if (pdb.selector->empty() && api_version == "policy/v1beta1")
      pdb.selector.reset();
  }
  return pdb;
}

Change ReadVolume(const Json& object) {
  const std::string name = object["metadata"]["name"].GetString();
  const Json claim = object["spec"]["claimRef"];
  if (!claim || object["status"]["phase"].GetText("Bound") != "Bound") {
    return Removal{.kind = "PersistentVolume", .name = name};
  }
  return Volume{.name = name,
                .claim_ns = ReadNamespace(claim),
                .claim_name = claim["name"].GetString(),
                .local = IsPinnedToHost(object["spec"])};
}

Event ReadEvent(const Json& object) {
  // Each pair is the core API's name, then that of events.k8s.io.
  const auto get_either = [&](const char* core, const char* newer) {
    return object[core].Or(object[newer]);
  };
  const Json metadata = object["metadata"];
  const Json subject = get_either("involvedObject", "regarding");
  const absl::Time first =
      get_either("firstTimestamp", "deprecatedFirstTimestamp")
          .Or(object["eventTime"])
          .Or(metadata["creationTimestamp"])
          .GetTime();
  return {
      .ns = ReadNamespace(metadata),
      .name = metadata["name"].GetString(),
      .object_kind = subject["kind"].GetString(),
      .object_ns = subject["namespace"].GetString(),
      .object_name = subject["name"].GetString(),
      .reason = object["reason"].GetString(),
      .message = get_either("message", "note").GetString(),
      .first = first,
      .last = object["series"]["lastObservedTime"]
                  .Or(get_either("lastTimestamp", "deprecatedLastTimestamp"))
                  .GetTime(first)};
}

ClusterFacts ReadDisruptionConfig(const Json& config_map) {
  // GKE also treats an unparsable configuration as disabled.
  return {
      .graceful_termination =
          ReadGracefulTermination(
              config_map["data"][gke_labels::kDisruptionConfigKey].GetText())
              .value_or(false)};
}

}  // namespace hostwave
