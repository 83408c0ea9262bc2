#ifndef HOSTWAVE_EXECUTOR_H_
#define HOSTWAVE_EXECUTOR_H_

#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "hostwave/fleet.h"
#include "hostwave/v1/action.pb.h"

namespace hostwave {

struct Observation {
  absl::Time now;
  // `changes` holds every object, and replaces all that was known. True the
  // first time, and whenever the executor has lost track.
  bool resync = false;
  std::vector<Change> changes;
  // Operations that an accepted Action began, and that have changed.
  std::vector<v1::Operation> operations;
  // The cluster is out of sight. Until an observation that is not blind, the
  // runner only cancels its upgrades in service, and its timeouts stand still.
  bool blind = false;
};

// The runner's eyes and hands. It decides nothing: every safety rule is the
// runner's. One thread calls it at a time.
class Executor {
 public:
  virtual ~Executor() = default;

  // Waits until something changes or `until` comes, and says what changed. It
  // may return early with nothing.
  virtual absl::StatusOr<Observation> Observe(absl::Time until) = 0;

  // Does one thing. After a crash or an UNKNOWN result the same action comes
  // again with the same id, and must not take effect twice.
  virtual v1::ActionResult Apply(const v1::Action& action) = 0;
};

}  // namespace hostwave

#endif  // HOSTWAVE_EXECUTOR_H_
