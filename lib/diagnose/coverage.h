#ifndef HOSTWAVE_LIB_DIAGNOSE_COVERAGE_H_
#define HOSTWAVE_LIB_DIAGNOSE_COVERAGE_H_

#include <vector>

#include "hostwave/fleet.h"
#include "hostwave/v1/findings.pb.h"

namespace hostwave {

// Whether the absence of clues shows that there was no maintenance.
struct Coverage {
  // The audit log and the metrics both cover the request's window.
  bool complete = true;
  // One of the two was queried or given, but failed or covers too little.
  bool failed = false;
  std::vector<v1::EvidenceGap> gaps;
};

// `request` is resolved.
Coverage ComputeCoverage(const Fleet& fleet,
                         const v1::DiagnosisRequest& request,
                         const v1::Evidence& evidence);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_DIAGNOSE_COVERAGE_H_
