#ifndef HOSTWAVE_LIB_GKE_POOL_DEFINITION_H_
#define HOSTWAVE_LIB_GKE_POOL_DEFINITION_H_

// A node pool's definition, kept as the JSON that GKE returned so that unknown
// fields are preserved.

#include <string>
#include <vector>

#include "net/json.h"

namespace hostwave {

// The definition without its version, its size and its output-only fields.
json GetPoolSettings(json pool);

// Whether two definitions are of one pool, rather than of two with one name.
bool IsSamePool(const json& a, const json& b);

// Request bodies that re-create `pool`, to try in order while GKE rejects them.
// They differ in which of the fields that GKE added to the old pool they omit,
// so each should produce the same pool.
std::vector<json> MakePoolCopies(const json& pool, const std::string& version,
                                 int nodes_per_zone);

// The definition of `pool` under `name`, without autoscaling so that an empty
// copy stays empty, and with a resource label that IsTrialOf recognizes.
json MakeTrialPool(json pool, const std::string& name);
bool IsTrialOf(const json& pool, const std::string& original_name);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_GKE_POOL_DEFINITION_H_
