#ifndef HOSTWAVE_LIB_RUNNER_WORKFLOWS_SURGE_H_
#define HOSTWAVE_LIB_RUNNER_WORKFLOWS_SURGE_H_

#include <vector>

#include "runner/workflows/pool_steps.h"

namespace hostwave::run {

// Upgrades a drained pool in one operation: saves its settings, sets the surge,
// upgrades, confirms, and restores the settings. The workflows for a pool in
// service repeat that sequence, once for each round.
class Surge : public PoolSteps {
 public:
  explicit Surge(const PoolSteps& steps) : PoolSteps(steps) {}
  virtual ~Surge() = default;

  void Reconcile();

 protected:
  enum class Decision { kSend, kWait, kSkip };

  // Whether the sequence begins now. Sets the round's width if so.
  virtual bool BeginRound();
  // Called before each try of the request.
  virtual Decision CheckRequest();
  virtual void FillRequest(v1::Action& action) const;
  // Called while the operation runs.
  virtual void MonitorOperation();
  // Called once the request has failed, or its operation has ended.
  virtual void EndOperation(const absl::Status& status);
  virtual bool AllowsOldNodes() const { return false; }
  // Called once the settings are restored.
  virtual void EndRound() {}

  // The pool's old nodes, except those that the round names.
  std::vector<NodeId> ListOldNodes() const;
  // Counts ListOldNodes(). A cordon by this run does not count.
  Step::Round CountOldNodes() const;
  // Each `sequence_number` sends the cancellation once more. True once it has
  // been accepted.
  bool CancelOperation(int sequence_number = 0);
  // Fails the upgrade if too many rounds in a row have upgraded no node.
  void CountRound(bool has_progress);

 private:
  Result SetSettings(const v1::SurgeSettings& settings);
  void SetSurge();
  bool ResolveUnknownRequest();
  bool PrepareRequest();
  void RunUpgrade();
  void ConfirmUpgrade();
  void RestoreSettings();
};

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_WORKFLOWS_SURGE_H_
