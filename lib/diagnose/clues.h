#ifndef HOSTWAVE_LIB_DIAGNOSE_CLUES_H_
#define HOSTWAVE_LIB_DIAGNOSE_CLUES_H_

#include <optional>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "base/times.h"
#include "hostwave/fleet.h"
#include "hostwave/v1/findings.pb.h"

namespace hostwave {

// A clue for a disruption within [`time`, `time` + `duration`].
v1::Clue MakeClue(v1::EvidenceSource::Kind source, v1::Clue::Cause cause,
                  absl::string_view text, absl::Time time,
                  absl::Duration duration = absl::ZeroDuration());

// A clue for a logged event. A maintenance stops its host within kTimeToStop.
v1::Clue MakeEventClue(v1::EvidenceSource::Kind source, v1::Clue::Cause cause,
                       absl::string_view text, absl::Time time);

inline absl::Time GetStart(const v1::Clue& clue) {
  return FromProto(clue.time());
}
inline absl::Time GetEnd(const v1::Clue& clue) {
  return FromProto(clue.has_until() ? clue.until() : clue.time());
}

// The metrics count an upgrade as maintenance.
inline bool MayBeUpgrade(const v1::Clue& clue) {
  return clue.source() == v1::EvidenceSource::METRICS &&
         clue.cause() == v1::Clue::HOST_MAINTENANCE;
}

// A crash or an eviction may itself be the effect of a maintenance.
inline bool IsSymptom(const v1::Clue& clue) {
  return clue.cause() == v1::Clue::APPLICATION ||
         (clue.cause() == v1::Clue::OTHER && !clue.pod().empty());
}

// Whether `clue` is a pool's upgrade or repair, which names no node.
inline bool IsOperation(const v1::Clue& clue) {
  return clue.node().empty() && clue.pod().empty() &&
         clue.source() != v1::EvidenceSource::METRICS;
}

// The clue for a node Event from the cluster or a log, if `reason` is known.
std::optional<v1::Clue> ParseNodeEvent(v1::EvidenceSource::Kind source,
                                       absl::string_view reason,
                                       absl::Time time);

// The clues, of any time, from the nodes and Events of `fleet` and from `pods`.
std::vector<v1::Clue> CollectFleetClues(const Fleet& fleet,
                                        absl::Span<const PodId> pods,
                                        absl::Time now);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_DIAGNOSE_CLUES_H_
