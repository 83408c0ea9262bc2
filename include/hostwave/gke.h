#ifndef HOSTWAVE_GKE_H_
#define HOSTWAVE_GKE_H_

// A live cluster. Link hostwave::gke.

#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "hostwave/executor.h"
#include "hostwave/fleet.h"
#include "hostwave/v1/run.pb.h"

namespace hostwave {

// Selects a cluster. By default, the one that kubectl would use: that of
// KUBECONFIG, then of ~/.kube/config, then the one that this pod runs in.
struct ClusterOptions {
  std::string kubeconfig;
  std::string context;
  // Receives non-fatal errors. Called only from within a call that you made, on
  // your thread.
  std::function<void(absl::string_view)> warn = [](absl::string_view) {};
};

// Reads the cluster once. A list that cannot be read is an error. Google's
// objects are added where the cluster is GKE's and there are credentials.
absl::StatusOr<Fleet> Snapshot(const ClusterOptions& options = {});

// Applies actions through the Kubernetes API and Google's APIs. From the first
// Observe on, it watches the cluster on background threads.
class GkeExecutor : public Executor {
 public:
  static absl::StatusOr<std::unique_ptr<GkeExecutor>> Connect(
      const ClusterOptions& options = {});
  ~GkeExecutor() override;

  // As hostwave::Snapshot.
  absl::StatusOr<Fleet> Snapshot();

  // Changes nothing. Fails unless `fleet`, a snapshot of this cluster, is the
  // cluster that `plan` was made for and not Autopilot, and the client has
  // every permission that `plan` needs.
  absl::Status Preflight(const v1::Plan& plan, const Fleet& fleet);

  // Acquires the Lease that excludes other runs from the cluster. Fails with
  // AlreadyExists unless it is free, has expired or is already held by `run`.
  // It is then renewed in the background and before each irreversible action,
  // and Observe fails if another run has acquired it.
  absl::Status AcquireLease(absl::string_view run);
  absl::Status ReleaseLease();

  // Posts the Kubernetes Events that correspond to `event`, if any. Best
  // effort: only the first failure goes to ClusterOptions::warn.
  void Announce(const v1::RunEvent& event);

  // While the API server is unreachable, Observe reports no change and keeps
  // reconnecting, and Apply returns RETRY.
  absl::StatusOr<Observation> Observe(absl::Time until) override;
  v1::ActionResult Apply(const v1::Action& action) override;

 private:
  struct Impl;
  explicit GkeExecutor(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace hostwave

#endif  // HOSTWAVE_GKE_H_
