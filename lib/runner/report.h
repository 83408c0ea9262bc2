#ifndef HOSTWAVE_LIB_RUNNER_REPORT_H_
#define HOSTWAVE_LIB_RUNNER_REPORT_H_

#include "hostwave/v1/run.pb.h"

namespace hostwave::run {

// MakeReport without `ok` and its reasons, so that a simulation can replace the
// audit first.
v1::RunReport DescribeProgress(const v1::Progress& progress);

// Sets `ok` from the report's other fields, and appends one sentence to
// `summary` for each failure.
void WriteResult(v1::RunReport& report);

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_REPORT_H_
