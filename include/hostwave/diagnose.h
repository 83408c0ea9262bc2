#ifndef HOSTWAVE_DIAGNOSE_H_
#define HOSTWAVE_DIAGNOSE_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "hostwave/fleet.h"
#include "hostwave/v1/findings.pb.h"

namespace hostwave {

// Check and Diagnose are pure and thread-safe: they read no clock, file or
// network, and their output does not depend on the order of the input objects.

// Lists the risks for the next maintenance. Findings are part of the result;
// only an invalid `request` is an error.
absl::StatusOr<v1::CheckResult> Check(const Fleet& fleet,
                                      const v1::CheckRequest& request);

// Determines whether host maintenance caused a disruption. `fleet` and
// `evidence` may be empty: a missing source is reported as a gap, and never
// rules maintenance out.
absl::StatusOr<v1::Diagnosis> Diagnose(const Fleet& fleet,
                                       const v1::DiagnosisRequest& request,
                                       const v1::Evidence& evidence = {});

// Reads exported Cloud Logging entries (JSON or YAML, as gcloud, the console, a
// sink or the API gives them) or the reply to a PromQL query for the
// interruption metrics. `source` names the text in errors and in gaps.
absl::StatusOr<v1::Evidence> ParseEvidence(absl::string_view text,
                                           absl::string_view source);

// Parses each of `paths` and merges the results; "-" is standard input.
absl::StatusOr<v1::Evidence> LoadEvidence(absl::Span<const std::string> paths);

// Reads the maintenance and upgrades that a run started from its journal at
// `path`. The run may still be in progress.
absl::StatusOr<v1::Evidence> LoadJournalEvidence(const std::string& path);

}  // namespace hostwave

#endif  // HOSTWAVE_DIAGNOSE_H_
