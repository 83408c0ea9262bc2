#include "hostwave/node.h"

namespace hostwave {

bool Resources::Covers(const Resources& request) const {
  // As in kube-scheduler, an unrequested resource is always sufficient.
  const auto covers = [](int64_t free, int64_t requested) {
    return requested <= 0 || free >= requested;
  };
  return covers(cpu_millis, request.cpu_millis) &&
         covers(memory_bytes, request.memory_bytes) &&
         covers(gpus, request.gpus) && covers(tpus, request.tpus) &&
         covers(pods, request.pods);
}

Resources& Resources::operator+=(const Resources& other) {
  cpu_millis += other.cpu_millis;
  memory_bytes += other.memory_bytes;
  gpus += other.gpus;
  tpus += other.tpus;
  pods += other.pods;
  return *this;
}

Resources& Resources::operator-=(const Resources& other) {
  cpu_millis -= other.cpu_millis;
  memory_bytes -= other.memory_bytes;
  gpus -= other.gpus;
  tpus -= other.tpus;
  pods -= other.pods;
  return *this;
}

}  // namespace hostwave
