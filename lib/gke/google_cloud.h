#ifndef HOSTWAVE_LIB_GKE_GOOGLE_CLOUD_H_
#define HOSTWAVE_LIB_GKE_GOOGLE_CLOUD_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "gke/google_api.h"
#include "gke/google_objects.h"
#include "hostwave/executor.h"
#include "hostwave/v1/plan.pb.h"

namespace hostwave {

// The part of GkeExecutor that calls GKE's and Compute Engine's APIs. It sends
// nothing without credentials or on a non-GKE cluster. Not thread-safe.
class GoogleCloud {
 public:
  struct Options {
    // The kubeconfig's context, which gcloud names gke_PROJECT_LOCATION_NAME.
    // With any other name, the cluster is identified from its nodes.
    std::string context;
  };

  // Sends nothing.
  explicit GoogleCloud(const Options& options);

  // Must receive every Kubernetes observation, and adds Google's objects to it:
  // all of them on a resync (or snapshot), and otherwise the objects and
  // operations that have changed. Sends nothing before next_poll(), so it is
  // cheap to call often.
  //
  // An error is a warning for the user, and `observation` is still valid. The
  // same error is not returned twice in a row.
  absl::Status Extend(Observation& observation);

  // When Extend will next send a request.
  absl::Time next_poll() const;

  // Fails if Google's APIs cannot be used. Call Extend first. `planned`
  // identifies the cluster if neither the context nor a node does, as when a
  // run resumes with its only pool deleted.
  absl::Status Connect(const v1::ClusterIdentity& planned = {});

  // Whether the action is for Apply rather than for Kubernetes.
  static bool Handles(const v1::Action& action);

  // As Executor::Apply. Call Extend first, which supplies the nodes.
  v1::ActionResult Apply(const v1::Action& action);

 private:
  struct PolledOperation {
    absl::Time start;
    absl::Time next_poll;
    bool delays_refresh = false;
    bool reported = false;
  };

  GkeContext context() const { return {*api_, cluster_, nodes_}; }
  absl::Time GetRefreshTime() const;
  absl::Status TrackNodes(const Observation& observation);
  absl::Status Refresh(std::vector<Change>& changes);
  absl::Status PollOperations(std::vector<v1::Operation>& changed);

  GkeClusterName cluster_;
  bool is_gke_;
  Fleet nodes_;                   // Contains only nodes.
  std::optional<GoogleApi> api_;  // Set once `cluster_` is confirmed.
  GoogleObjects objects_;
  absl::Time earliest_refresh_ = absl::InfinitePast();
  absl::Time next_refresh_ = absl::InfinitePast();
  std::map<std::string, PolledOperation> operations_;
  absl::Status last_warning_;
};

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_GKE_GOOGLE_CLOUD_H_
