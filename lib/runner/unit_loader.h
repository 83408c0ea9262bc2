#ifndef HOSTWAVE_LIB_RUNNER_UNIT_LOADER_H_
#define HOSTWAVE_LIB_RUNNER_UNIT_LOADER_H_

#include "absl/status/statusor.h"
#include "hostwave/v1/run.pb.h"
#include "runner/unit_store.h"

namespace hostwave::run {

// Returns the units of `plan` in plan order, merged with the stored units.
// Moves those out of `progress`, and updates its run name, digest and revision.
absl::StatusOr<UnitStore> LoadUnits(const v1::Plan& plan,
                                    v1::Progress& progress);

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_UNIT_LOADER_H_
