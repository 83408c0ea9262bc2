#include "diagnose/queries.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "base/shell.h"
#include "base/status.h"
#include "base/times.h"
#include "diagnose/fixes.h"
#include "model/hardware.h"

namespace hostwave {
namespace {

using v1::DiagnosisRequest;

constexpr absl::Duration kDay = absl::Hours(24);
constexpr absl::Duration kDefaultWindow = absl::Minutes(30);
constexpr char kNodeMetric[] =
    R"(kubernetes_io:node_interruption_count{monitored_resource="k8s_node")";
constexpr char kPoolMetric[] =
    "kubernetes_io:node_pool_interruption_count{"
    R"(monitored_resource="k8s_node_pool")";

// `prefix`, then `name` as a string literal; empty if `name` is. Both query
// languages escape quotes and backslashes as JSON does.
std::string FormatTerm(absl::string_view prefix, absl::string_view name) {
  return name.empty() ? "" : absl::StrCat(prefix, QuoteJson(name));
}

std::string FormatSince(absl::Time time) {
  return FormatTerm("timestamp>=", FormatTimestamp(time));
}

// The names that a query filters by; each is empty unless the fleet has it.
struct QueryScope {
  std::string location;  // Clusters in different locations may share a name.
  std::string pool;
  std::string node;
};

QueryScope GetScope(const Fleet& fleet, const DiagnosisRequest& request) {
  const std::optional<NodeId> id = fleet.FindNode(request.node());
  // A host of a TPU slice is interrupted with any other, so all are queried.
  return {fleet.cluster() ? fleet.cluster()->location : "",
          fleet.NodesInPool(request.pool()).empty() ? "" : request.pool(),
          id && !fleet.node(*id).hardware.multi_host_tpu ? request.node() : ""};
}

std::string FormatSum(absl::string_view by, absl::string_view metric,
                      absl::string_view matchers, absl::string_view range) {
  return absl::StrCat("sum by (", by,
                      ",interruption_type,interruption_reason) (sum_over_time(",
                      metric, matchers, "}[", range, "]))");
}

absl::Status MergeField(absl::string_view field, absl::string_view actual,
                        std::string& requested) {
  if (requested.empty()) requested = std::string(actual);
  if (actual.empty() || actual == requested) return absl::OkStatus();
  return Invalid(field, ": the request says \"", requested,
                 "\" and the input \"", actual, "\"");
}

}  // namespace

absl::Status FillFromFleet(const Fleet& fleet, DiagnosisRequest& request) {
  Cluster actual = fleet.cluster() ? *fleet.cluster() : Cluster();
  if (!fleet.nodes().empty()) {
    // Cluster::project may be a number; a provider id has the project's id.
    const Node& node = fleet.node(fleet.SortedByName(fleet.nodes()).front());
    const absl::string_view project = ParseProviderId(node.provider_id).project;
    if (!project.empty()) actual.project = std::string(project);
  }
  HOSTWAVE_RETURN_IF_ERROR(
      MergeField("project", actual.project, *request.mutable_project()));
  HOSTWAVE_RETURN_IF_ERROR(
      MergeField("location", actual.location, *request.mutable_location()));
  return MergeField("cluster", actual.name, *request.mutable_cluster());
}

absl::StatusOr<DiagnosisRequest> ResolveRequest(const Fleet& fleet,
                                                DiagnosisRequest request) {
  if (!request.has_time()) {
    return Invalid("time: the time of the disruption is required");
  }
  if (!request.has_now()) return Invalid("now: a diagnosis needs the time");
  if (FromProto(request.time()) > FromProto(request.now())) {
    return Invalid("time: ", FormatTimestamp(FromProto(request.time())),
                   " is in the future");
  }
  if (!request.has_window())
    *request.mutable_window() = ToProto(kDefaultWindow);
  const absl::Duration window = FromProto(request.window());
  if (window < absl::Minutes(1) || window > 3 * kDay) {
    return Invalid("window: it must be from 1m to 3d");
  }
  if (!request.node().empty() + !request.pool().empty() +
          !request.workload().empty() >
      1) {
    return Invalid("give only one of a node, a pool and a workload");
  }
  HOSTWAVE_RETURN_IF_ERROR(FillFromFleet(fleet, request));
  return request;
}

absl::Time GetWindowStart(const DiagnosisRequest& request) {
  return FromProto(request.time()) - FromProto(request.window());
}

absl::Time GetWindowEnd(const DiagnosisRequest& request) {
  return std::min(FromProto(request.time()) + FromProto(request.window()),
                  FromProto(request.now()));
}

absl::Time GetRetentionStart(v1::EvidenceSource::Kind source, absl::Time now) {
  switch (source) {
    case v1::EvidenceSource::AUDIT_LOG:
      return now - 400 * kDay;
    case v1::EvidenceSource::METRICS:
      return now - 42 * kDay;
    case v1::EvidenceSource::GKE_LOG:
      return now - 30 * kDay;
    case v1::EvidenceSource::EVENTS:
      return now - absl::Hours(1);
    default:
      return absl::InfinitePast();
  }
}

std::string BuildLogFilter(const Fleet& fleet,
                           const DiagnosisRequest& request) {
  const auto [location, pool, node] = GetScope(fleet, request);
  const std::string cluster =
      FormatTerm(" AND resource.labels.cluster_name=", request.cluster()) +
      FormatTerm(" AND resource.labels.location=", location);
  const std::string hosts =
      absl::StrCat(R"(log_id("cloudaudit.googleapis.com/system_event"))",
                   R"( AND resource.type="gce_instance")",
                   FormatTerm(" AND protoPayload.resourceName:", node));
  const std::string events = absl::StrCat(
      R"(log_id("events") AND resource.type="k8s_node")", cluster,
      FormatTerm(" AND resource.labels.node_name=", node),
      R"( AND jsonPayload.reason:("Maintenance" OR "Eviction" OR "OOM"))");
  const std::string handler = absl::StrCat(
      R"(resource.labels.container_name="maintenance-handler")", cluster,
      R"( AND "maintenance event with state" AND "TERMINATE")");
  const std::string operations =
      absl::StrCat(R"(resource.type="gke_nodepool")", cluster,
                   FormatTerm(" AND resource.labels.nodepool_name=", pool));
  const absl::Time start = GetWindowStart(request);
  return absl::StrCat(
      FormatSince(start - kMaxUpgradeDuration),
      FormatTerm(" AND timestamp<=", FormatTimestamp(GetWindowEnd(request))),
      " AND ((", operations, ") OR (", FormatSince(start - kMaxHostOutage),
      " AND ((", hosts, ") OR (", events, ") OR (", handler, "))))");
}

std::string BuildMetricsQuery(const Fleet& fleet,
                              const DiagnosisRequest& request) {
  const auto [location, pool, node] = GetScope(fleet, request);
  const std::string cluster = FormatTerm(",cluster_name=", request.cluster()) +
                              FormatTerm(",location=", location);
  const std::string by_node =
      FormatSum("cluster_name,node_name", kNodeMetric,
                cluster + FormatTerm(",node_name=", node), "1m");
  if (!node.empty()) return by_node + " > 0";
  const std::string by_pool =
      FormatSum("cluster_name,node_pool_name", kPoolMetric,
                cluster + FormatTerm(",node_pool_name=", pool), "1m");
  return by_node + " > 0 or " + by_pool + " > 0";
}

std::vector<std::string> BuildTrackingQueries(const DiagnosisRequest& request) {
  const std::string matchers = FormatTerm(",cluster_name=", request.cluster()) +
                               R"(,interruption_reason="HW/SW Maintenance")";
  return {FormatSum("node_name", kNodeMetric,
                    matchers + FormatTerm(",node_name=", request.node()), "1d"),
          FormatSum("node_pool_name", kPoolMetric,
                    matchers + FormatTerm(",node_pool_name=", request.pool()),
                    "1d")};
}

std::string FormatLogExport(const Fleet& fleet,
                            const DiagnosisRequest& request) {
  std::vector<std::string> args = {"gcloud", "logging", "read",
                                   BuildLogFilter(fleet, request),
                                   "--format=json"};
  if (!request.project().empty())
    args.push_back("--project=" + request.project());
  return FormatCommandLine(args);
}

std::string FormatMetricsExport(const Fleet& fleet,
                                const DiagnosisRequest& request) {
  return absl::StrCat(
      R"sh(curl -sS -H "Authorization: Bearer $(gcloud auth print-access-token)" )sh",
      "https://monitoring.googleapis.com/v1/projects/",
      request.project().empty() ? R"sh("$(gcloud config get project)")sh"
                                : ShellQuote(request.project()),
      "/location/global/prometheus/api/v1/query_range ",
      FormatCommandLine({"-d", "step=60", "-d",
                         "start=" + FormatTimestamp(GetWindowStart(request)),
                         "-d", "end=" + FormatTimestamp(GetWindowEnd(request)),
                         "--data-urlencode",
                         "query=" + BuildMetricsQuery(fleet, request)}));
}

}  // namespace hostwave
