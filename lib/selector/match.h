#ifndef HOSTWAVE_LIB_SELECTOR_MATCH_H_
#define HOSTWAVE_LIB_SELECTOR_MATCH_H_

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "hostwave/pod.h"

namespace hostwave {

// Kubernetes' rules for the keys and values of labels and taints.
absl::Status CheckLabelKey(absl::string_view key);
absl::Status CheckLabelValue(absl::string_view value);

// `value` is the label's value for `requirement.key`; absent if it has none.
bool Satisfies(const Requirement& requirement,
               std::optional<absl::string_view> value);

// Whether Kubernetes can evaluate this entry of an affinity's matchFields.
bool IsNameRequirement(const Requirement& field);

bool Tolerates(const Toleration& toleration, const Taint& taint);
// Whether `taint` prevents scheduling a pod with `placement` on its node.
bool BlocksScheduling(const Taint& taint, const Placement& placement);

// The single node that the pod's selector or affinity requires; else empty.
absl::string_view FindPinnedNodeName(const Pod& pod);

// Whether the scheduler may put the pod on a cordoned node.
bool ToleratesCordon(const Pod& pod);
// Formats the toleration for which ToleratesCordon holds: "{operator: Exists}".
std::string FormatCordonToleration(const Pod& pod);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_SELECTOR_MATCH_H_
