#include "diagnose/coverage.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/times.h"
#include "diagnose/queries.h"

namespace hostwave {
namespace {

using Source = v1::EvidenceSource;

struct SourceGap {
  std::string why;
  bool failed = false;
};

std::optional<SourceGap> FindSourceGap(const Source& source,
                                       const v1::DiagnosisRequest& request) {
  if (!source.error().empty()) {
    return SourceGap{absl::StrCat(source.name(), ": ", source.error()), true};
  }
  absl::Time from =
      source.has_from() ? FromProto(source.from()) : absl::InfiniteFuture();
  absl::Time to = FromProto(source.to());
  const bool is_complete_export =
      source.exported() && request.has_exported_since();
  if (is_complete_export) {
    to = FromProto(request.now());
    from = std::max(FromProto(request.exported_since()),
                    std::min(from, GetRetentionStart(source.kind(), to)));
  }
  const bool may_be_filtered = source.exported() && !is_complete_export;
  const auto make_gap = [&](const std::string& problem, bool failed) {
    const char* hint =
        " If it is complete, set exported_since to its start time.";
    return SourceGap{absl::StrCat(source.name(), " ", problem, ".",
                                  may_be_filtered ? hint : ""),
                     failed};
  };
  if (from == absl::InfiniteFuture())
    return make_gap("has no entry to show what time it covers", true);
  if (from > GetWindowStart(request))
    return make_gap("reaches back only to " + FormatTimestamp(from), true);
  if (to < FromProto(request.time()))
    return make_gap("reaches only up to " + FormatTimestamp(to),
                    source.exported());
  if (may_be_filtered) return make_gap("may have been filtered", false);
  return std::nullopt;
}

// Returns nullopt if any source of `kind` covers the window. `exported_since`
// applies to all exports together, so an error in one disqualifies the others.
std::optional<SourceGap> FindKindGap(Source::Kind kind,
                                     const v1::DiagnosisRequest& request,
                                     const v1::Evidence& evidence) {
  const auto is_failed_export = [kind](const Source& source) {
    return source.kind() == kind && source.exported() &&
           !source.error().empty();
  };
  const bool has_failed_export =
      std::ranges::any_of(evidence.sources(), is_failed_export);
  std::optional<SourceGap> first_gap;  // By `why`, to be independent of order.
  for (const Source& source : evidence.sources()) {
    if (source.kind() != kind) continue;
    if (has_failed_export && source.exported() && source.error().empty())
      continue;
    std::optional<SourceGap> gap = FindSourceGap(source, request);
    if (!gap) return std::nullopt;
    if (!first_gap || gap->why < first_gap->why) first_gap = std::move(gap);
  }
  return first_gap.value_or(SourceGap{"It was not given."});
}

}  // namespace

Coverage ComputeCoverage(const Fleet& fleet,
                         const v1::DiagnosisRequest& request,
                         const v1::Evidence& evidence) {
  Coverage coverage;
  const auto add_gap = [&coverage](Source::Kind kind, std::string why,
                                   std::string command) {
    v1::EvidenceGap& gap = coverage.gaps.emplace_back();
    gap.set_source(kind);
    gap.set_why(std::move(why));
    gap.set_command(std::move(command));
  };
  for (const Source::Kind kind :
       {Source::AUDIT_LOG, Source::GKE_LOG, Source::METRICS}) {
    const std::optional<SourceGap> gap = FindKindGap(kind, request, evidence);
    if (!gap) continue;
    if (kind != Source::GKE_LOG) {
      coverage.complete = false;
      coverage.failed |= gap->failed;
    }
    const bool is_retained = GetWindowStart(request) >=
                             GetRetentionStart(kind, FromProto(request.now()));
    add_gap(kind, gap->why,
            !is_retained              ? ""
            : kind == Source::METRICS ? FormatMetricsExport(fleet, request)
                                      : FormatLogExport(fleet, request));
  }
  // An exported error response does not identify its service.
  for (const Source& source : evidence.sources()) {
    if (source.kind() != Source::KIND_UNSPECIFIED) continue;
    coverage.complete = false;
    coverage.failed = true;
    add_gap(source.kind(),
            FindSourceGap(source, request).value_or(SourceGap()).why, "");
  }

  if (fleet.nodes().empty()) {
    add_gap(Source::NODES, "The input has none.", "kubectl get nodes -o json");
  }
  if (fleet.pods().empty()) {
    add_gap(Source::PODS, "The input has none.", "kubectl get pods -A -o json");
  }
  const absl::Time observed_at =
      fleet.facts().captured.value_or(FromProto(request.now()));
  if (FromProto(request.time()) <
      GetRetentionStart(Source::EVENTS, observed_at)) {
    add_gap(Source::EVENTS, "Kubernetes keeps them for only an hour.", "");
  } else if (fleet.events().empty()) {
    add_gap(Source::EVENTS, "The input has none.",
            "kubectl get events -A -o json");
  }
  return coverage;
}

}  // namespace hostwave
