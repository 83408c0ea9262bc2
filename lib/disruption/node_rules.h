#ifndef HOSTWAVE_LIB_DISRUPTION_NODE_RULES_H_
#define HOSTWAVE_LIB_DISRUPTION_NODE_RULES_H_

#include "hostwave/node.h"
#include "hostwave/v1/plan.pb.h"

namespace hostwave {

// Whether someone other than a run has cordoned `node`.
inline bool IsExternallyCordoned(const Node& node) {
  return node.cordoned && node.held_by.empty();
}

// How many nodes one round of a surge takes.
inline int GetSurgeWidth(const v1::Upgrade& upgrade) {
  return upgrade.max_unavailable() + upgrade.max_surge();
}

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_DISRUPTION_NODE_RULES_H_
