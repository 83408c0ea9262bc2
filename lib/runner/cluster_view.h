#ifndef HOSTWAVE_LIB_RUNNER_CLUSTER_VIEW_H_
#define HOSTWAVE_LIB_RUNNER_CLUSTER_VIEW_H_

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/time/time.h"
#include "disruption/live_ledger.h"

namespace hostwave::run {

// The cluster and the clock as of the last observation.
class ClusterView {
 public:
  // False until the first resync. ledger() requires it.
  bool is_synced() const { return ledger_ != nullptr; }
  LiveLedger& ledger() const { return *ledger_; }
  const Fleet& fleet() const { return ledger_->fleet(); }
  absl::Time now() const { return now_; }
  // Observation::blind: the fleet may be stale.
  bool is_disconnected() const { return is_disconnected_; }

  void BeginObservation(absl::Time time, bool is_disconnected) {
    now_ = std::max(now_, time);
    is_disconnected_ = is_disconnected;
  }
  // Replaces the ledger, which invalidates every id and hold.
  void Reset(Fleet fleet, const Rules& rules) {
    ledger_ = std::make_unique<LiveLedger>(std::move(fleet), rules);
  }

 private:
  std::unique_ptr<LiveLedger> ledger_;
  absl::Time now_ = absl::InfinitePast();
  bool is_disconnected_ = false;
};

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_CLUSTER_VIEW_H_
