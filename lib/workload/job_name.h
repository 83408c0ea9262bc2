#ifndef HOSTWAVE_LIB_WORKLOAD_JOB_NAME_H_
#define HOSTWAVE_LIB_WORKLOAD_JOB_NAME_H_

#include <string>

#include "absl/strings/str_cat.h"
#include "hostwave/v1/action.pb.h"

namespace hostwave {

// "Job research/train"
inline std::string FormatJobName(const v1::WorkloadRef& job) {
  return absl::StrCat(job.kind(), " ", job.namespace_(), "/", job.name());
}

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_WORKLOAD_JOB_NAME_H_
