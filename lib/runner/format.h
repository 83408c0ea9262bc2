#ifndef HOSTWAVE_LIB_RUNNER_FORMAT_H_
#define HOSTWAVE_LIB_RUNNER_FORMAT_H_

#include <string>

#include "hostwave/v1/run.pb.h"

namespace hostwave::run {

// "evict serving/llama-0"
std::string FormatAction(const v1::Action& action);
// "node gone", for NODE_GONE
std::string FormatEnumName(const std::string& name);

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_FORMAT_H_
