#ifndef HOSTWAVE_LIB_RUNNER_OPERATION_CACHE_H_
#define HOSTWAVE_LIB_RUNNER_OPERATION_CACHE_H_

#include <string>

#include "absl/container/flat_hash_map.h"
#include "hostwave/v1/action.pb.h"

namespace hostwave::run {

// The last observed state of the long-running operations, by name.
class OperationCache {
 public:
  void Update(const v1::Operation& operation) {
    operations_[operation.name()] = operation;
  }
  // Adds `name` if it is new. It is RUNNING until the executor reports it.
  const v1::Operation& Track(const std::string& name) {
    return operations_[name];
  }
  // Null if `name` is neither tracked nor reported.
  const v1::Operation* Find(const std::string& name) const {
    const auto entry = operations_.find(name);
    return entry == operations_.end() ? nullptr : &entry->second;
  }

 private:
  absl::flat_hash_map<std::string, v1::Operation> operations_;
};

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_OPERATION_CACHE_H_
