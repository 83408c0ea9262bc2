#ifndef HOSTWAVE_LIB_DIAGNOSE_QUERIES_H_
#define HOSTWAVE_LIB_DIAGNOSE_QUERIES_H_

// Builds Cloud Logging and Cloud Monitoring queries. Names appear only in
// escaped string literals.

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "hostwave/fleet.h"
#include "hostwave/v1/findings.pb.h"

namespace hostwave {

// A host stops within this time of its maintenance's start.
inline constexpr absl::Duration kTimeToStop = absl::Hours(1);
// A host is back within this time of its maintenance's start.
inline constexpr absl::Duration kMaxHostOutage = absl::Hours(5);
// The assumed duration of an upgrade whose end is not in the log.
inline constexpr absl::Duration kMaxUpgradeDuration = absl::Hours(24);
// The maximum delay between an interruption and its metric sample.
inline constexpr absl::Duration kMetricsLag = absl::Seconds(150);

// Copies the project, location and cluster from `fleet`. Fails on a conflict.
absl::Status FillFromFleet(const Fleet& fleet, v1::DiagnosisRequest& request);

// Returns `request` with its default window and FillFromFleet applied. Fails if
// it has no time, conflicts with `fleet` or is otherwise invalid.
absl::StatusOr<v1::DiagnosisRequest> ResolveRequest(
    const Fleet& fleet, v1::DiagnosisRequest request);

// The rest take a resolved request.

// The interval in which evidence is relevant; it ends by `request.now`.
absl::Time GetWindowStart(const v1::DiagnosisRequest& request);
absl::Time GetWindowEnd(const v1::DiagnosisRequest& request);

// The start of the default retention period of `source`.
absl::Time GetRetentionStart(v1::EvidenceSource::Kind source, absl::Time now);

// These filter by node or pool only if `fleet` has it: the empty result for a
// mistyped name would wrongly rule out maintenance.
std::string BuildLogFilter(const Fleet& fleet,
                           const v1::DiagnosisRequest& request);
// For a range query with a step of a minute.
std::string BuildMetricsQuery(const Fleet& fleet,
                              const v1::DiagnosisRequest& request);

// PromQL for a dashboard: the last day's maintenance by node, and by pool.
std::vector<std::string> BuildTrackingQueries(
    const v1::DiagnosisRequest& request);

// Shell commands that print what ParseEvidence reads.
std::string FormatLogExport(const Fleet& fleet,
                            const v1::DiagnosisRequest& request);
std::string FormatMetricsExport(const Fleet& fleet,
                                const v1::DiagnosisRequest& request);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_DIAGNOSE_QUERIES_H_
