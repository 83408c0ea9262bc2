#ifndef HOSTWAVE_LIB_RUNNER_WORKFLOWS_RECREATION_H_
#define HOSTWAVE_LIB_RUNNER_WORKFLOWS_RECREATION_H_

#include "runner/workflows/pool_steps.h"

namespace hostwave::run {

// Deletes a drained pool and creates it with the new version. GKE must first
// accept an empty copy; if it does not, the method becomes a surge.
class Recreation : public PoolSteps {
 public:
  explicit Recreation(const PoolSteps& steps) : PoolSteps(steps) {}

  void Reconcile();

 private:
  void ReadDefinition();
  void FillTrial(v1::TrialPool& trial) const;
  void CreateTrial();
  void DeleteTrial();
  absl::Status CheckVersionIsOffered();
  void DeletePool();
  void CheckDeletion();
  void CreatePool();
  void ConfirmCreation();
};

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_WORKFLOWS_RECREATION_H_
