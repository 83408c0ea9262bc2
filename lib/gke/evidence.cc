#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/times.h"
#include "diagnose/exports.h"
#include "diagnose/queries.h"
#include "gke/google_api.h"
#include "hostwave/gke_evidence.h"
#include "kubernetes/kubeconfig.h"
#include "net/json.h"

namespace hostwave {
namespace {

using Source = v1::EvidenceSource;

// Cloud Logging's quota is 60 calls a minute, shared by the whole project.
constexpr int kMaxLogPages = 30;
constexpr int kLogPageSize = 1000;

// A page may be empty and still be followed by more.
absl::Status ReadLogPages(const GoogleApi& api, const Fleet& fleet,
                          const v1::DiagnosisRequest& request,
                          LogReader& reader) {
  json query = {
      {"resourceNames", json::array({"projects/" + request.project()})},
      {"filter", BuildLogFilter(fleet, request)},
      {"orderBy", "timestamp desc"},
      {"pageSize", kLogPageSize}};
  for (int page = 0; page < kMaxLogPages; ++page) {
    HOSTWAVE_ASSIGN_OR_RETURN(
        const json reply, api.Read(GoogleService::kLogging, "/v2/entries:list",
                                   Serialize(query)));
    for (const json& entry : GetField(reply, "entries")) {
      HOSTWAVE_RETURN_IF_ERROR(AddContext("an entry", reader.Add(entry)));
    }
    const std::string token = GetString(reply, "nextPageToken");
    if (token.empty()) return absl::OkStatus();
    query["pageToken"] = token;
  }
  return absl::ResourceExhaustedError(
      absl::StrCat("stopped after ", kMaxLogPages,
                   " pages to conserve the project's quota; specify one node, "
                   "or a shorter window"));
}

absl::StatusOr<v1::Evidence> QueryMetrics(const GoogleApi& api,
                                          const Fleet& fleet,
                                          const v1::DiagnosisRequest& request) {
  const std::string path = absl::StrCat(
      "/v1/projects/", UrlEscape(request.project()),
      "/location/global/prometheus/api/v1/query_range?step=60&start=",
      absl::ToUnixSeconds(GetWindowStart(request)),
      "&end=", absl::ToUnixSeconds(GetWindowEnd(request)),
      "&query=", UrlEscape(BuildMetricsQuery(fleet, request)));
  HOSTWAVE_ASSIGN_OR_RETURN(const json reply,
                            api.Read(GoogleService::kMonitoring, path));
  return ParseQueryResult(reply);
}

// Sets each source's name and error, and the interval that it covers: the
// requested window, limited to the service's retention period.
void SetSourceMetadata(absl::string_view name, const absl::Status& status,
                       const v1::DiagnosisRequest& request,
                       v1::Evidence& evidence) {
  const absl::Time now = FromProto(request.now());
  for (Source& source : *evidence.mutable_sources()) {
    source.set_name(std::string(name));
    if (!status.ok()) source.set_error(std::string(status.message()));
    const absl::Time newest =
        source.kind() == Source::METRICS ? now - kMetricsLag : now;
    *source.mutable_from() = ToProto(std::max(
        GetWindowStart(request), GetRetentionStart(source.kind(), now)));
    *source.mutable_to() = ToProto(std::min(GetWindowEnd(request), newest));
  }
}

absl::Status CheckRequiredFields(const v1::DiagnosisRequest& request) {
  std::vector<absl::string_view> missing;
  if (request.project().empty()) missing.push_back("project");
  if (request.location().empty()) missing.push_back("location");
  if (request.cluster().empty()) missing.push_back("cluster");
  if (!request.has_time()) missing.push_back("time");
  if (missing.empty()) return absl::OkStatus();
  return Invalid("to query Google's APIs, the request needs ",
                 absl::StrJoin(missing, ", "));
}

}  // namespace

void FillFromKubeconfig(const ClusterOptions& options,
                        v1::DiagnosisRequest& request) {
  const absl::StatusOr<KubeConfig> config = LoadKubeConfig(options);
  if (!config.ok()) return;
  const GkeClusterName cluster = GkeClusterName::FromContext(config->gke_name);
  if (request.project().empty()) request.set_project(cluster.project);
  if (request.location().empty()) request.set_location(cluster.location);
  if (request.cluster().empty()) request.set_cluster(cluster.name);
}

absl::StatusOr<v1::Evidence> CollectEvidence(
    const Fleet& fleet, const v1::DiagnosisRequest& request) {
  v1::DiagnosisRequest completed = request;
  HOSTWAVE_RETURN_IF_ERROR(FillFromFleet(fleet, completed));
  HOSTWAVE_RETURN_IF_ERROR(CheckRequiredFields(completed));
  HOSTWAVE_ASSIGN_OR_RETURN(const v1::DiagnosisRequest resolved,
                            ResolveRequest(fleet, completed));
  const absl::StatusOr<GoogleApi> api = GoogleApi::Create();

  // Entries that were read before a failure are kept.
  LogReader reader;
  const absl::Status log_status =
      api.ok() ? ReadLogPages(*api, fleet, resolved, reader) : api.status();
  v1::Evidence evidence = reader.Finish();
  SetSourceMetadata("Cloud Logging", log_status, resolved, evidence);

  const absl::StatusOr<v1::Evidence> metrics_result =
      api.ok() ? QueryMetrics(*api, fleet, resolved) : api.status();
  v1::Evidence metrics = metrics_result.value_or(v1::Evidence());
  if (!metrics_result.ok()) metrics.add_sources()->set_kind(Source::METRICS);
  SetSourceMetadata("Cloud Monitoring", metrics_result.status(), resolved,
                    metrics);
  evidence.MergeFrom(metrics);
  return evidence;
}

}  // namespace hostwave
