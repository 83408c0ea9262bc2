#ifndef HOSTWAVE_LIB_DRIVER_DRIVER_H_
#define HOSTWAVE_LIB_DRIVER_DRIVER_H_

#include "absl/status/statusor.h"
#include "hostwave/run.h"

namespace hostwave::run {

// Like Run or Abort, but returns the progress instead of its report.
absl::StatusOr<v1::Progress> RunToEnd(const v1::Plan& plan, Executor& executor,
                                      const RunOptions& options,
                                      bool is_abort = false);

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_DRIVER_DRIVER_H_
