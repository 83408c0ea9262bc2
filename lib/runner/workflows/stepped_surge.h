#ifndef HOSTWAVE_LIB_RUNNER_WORKFLOWS_STEPPED_SURGE_H_
#define HOSTWAVE_LIB_RUNNER_WORKFLOWS_STEPPED_SURGE_H_

#include <set>
#include <string>

#include "runner/workflows/surge.h"

namespace hostwave::run {

// Upgrades a pool in service, one admitted round for each operation. The
// operation is cancelled as soon as GKE has begun the round, so that GKE
// finishes those nodes and begins no others. The unit then waits for its next
// admission, with its jobs still suspended.
class SteppedSurge : public Surge {
 public:
  // The in-memory state of the current round.
  struct RoundState {
    bool is_last = false;
    std::set<std::string> starting_pod_uids;  // Those that it has waited for.
  };

  SteppedSurge(const PoolSteps& steps, RoundState& round)
      : Surge(steps), round_(round) {}

 private:
  bool BeginRound() override;
  Decision CheckRequest() override;
  void MonitorOperation() override;
  bool AllowsOldNodes() const override { return true; }
  void EndRound() override;

  bool RoundStillFits() const;
  bool WaitForStartingPods();
  bool IsLastRound() const;
  void Requeue();

  RoundState& round_;
};

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_WORKFLOWS_STEPPED_SURGE_H_
