#ifndef HOSTWAVE_LIB_WORKLOAD_HOST_STATE_H_
#define HOSTWAVE_LIB_WORKLOAD_HOST_STATE_H_

#include <string>

#include "absl/strings/string_view.h"
#include "hostwave/fleet.h"
#include "hostwave/v1/run.pb.h"

// Compares a node's live state with a baseline recorded before its maintenance.

namespace hostwave::run {

// Null if the node is not in the fleet.
const Node* FindNode(const Fleet& fleet, absl::string_view name);

// Stores the current state of `node` in `baseline`.
void RecordBaseline(const Fleet& fleet, const Node& node,
                    v1::NodeProgress& baseline);

bool HasRestarted(const Fleet& fleet, const Node& node,
                  const v1::NodeProgress& baseline);
// Whether its maintenance has been requested, by anyone, or has started.
bool HasMaintenanceBegun(const Fleet& fleet, const Node& node,
                         const v1::NodeProgress& baseline);
// Why pods cannot use `node`, which must be Ready and have every device of
// `baseline`; empty if they can.
std::string DescribeUnusability(const Fleet& fleet, const Node& node,
                                const v1::NodeProgress& baseline);
// Lowers each device count of `minimum` to that of `other`.
void IntersectDevices(const v1::NodeProgress& other, v1::NodeProgress& minimum);

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_WORKLOAD_HOST_STATE_H_
