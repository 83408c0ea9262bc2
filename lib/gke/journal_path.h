#ifndef HOSTWAVE_LIB_GKE_JOURNAL_PATH_H_
#define HOSTWAVE_LIB_GKE_JOURNAL_PATH_H_

#include <string>

#include "absl/status/statusor.h"
#include "hostwave/v1/plan.pb.h"

// Default journal paths: hostwave/CLUSTER_UID/N.db, with N counting from 1.

namespace hostwave {

// NotFound if the cluster has none.
absl::StatusOr<std::string> FindLatestJournal(const std::string& cluster_uid);

// The latest journal, or the next number if its run is finished and `plan`
// would start a new run. Creates the directory.
absl::StatusOr<std::string> ChooseJournalPath(const std::string& cluster_uid,
                                              const v1::Plan& plan);

// Whether the plans are equal except for the cluster's UID, which a run sets.
bool IsSamePlan(v1::Plan a, v1::Plan b);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_GKE_JOURNAL_PATH_H_
