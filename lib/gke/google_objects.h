#ifndef HOSTWAVE_LIB_GKE_GOOGLE_OBJECTS_H_
#define HOSTWAVE_LIB_GKE_GOOGLE_OBJECTS_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "gke/google_api.h"
#include "hostwave/fleet.h"

namespace hostwave {

// Fills the empty fields of `name` from the labels of the nodes' VMs. Fails if
// the VMs belong to a different cluster.
absl::StatusOr<GkeClusterName> IdentifyCluster(GkeClusterName name,
                                               const Fleet& nodes,
                                               const GoogleApi& api);

template <typename Object>
using ObjectMap = std::map<std::string, Object>;

// Google's objects for one cluster, as they were last read.
class GoogleObjects {
 public:
  // Reads all objects again, and appends the differences to `changes`. A kind
  // that cannot be read keeps its previous objects, and the error names it.
  absl::Status Refresh(const GkeContext& gke, std::vector<Change>& changes);

  void AppendAll(std::vector<Change>& changes) const;

 private:
  ObjectMap<Cluster> clusters_;
  ObjectMap<NodePool> pools_;
  ObjectMap<Instance> instances_;
  ObjectMap<Reservation> reservations_;
  // Keyed by the pool fields that determine the target, so that pools with
  // equal fields share one call.
  std::map<std::string, std::string> upgrade_targets_;
};

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_GKE_GOOGLE_OBJECTS_H_
