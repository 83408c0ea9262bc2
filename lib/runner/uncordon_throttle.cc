#include "runner/uncordon_throttle.h"

#include <algorithm>
#include <optional>
#include <ranges>

#include "disruption/node_rules.h"
#include "hostwave/select.h"

namespace hostwave::run {
namespace {

constexpr absl::Duration kMaxSchedulerBackoff = absl::Seconds(10);
// The limit for one unit, however many are ahead of it.
constexpr absl::Duration kMaxDelay = absl::Minutes(1);
// How many pods of each size are examined.
constexpr int kMaxProbeCount = 64;

}  // namespace

void UncordonThrottle::AddPod(const Fleet& fleet, PodId id) {
  const Pod& pod = fleet.pod(id);
  const int size = pod.requests.accelerators();
  // The placement of a pod with anti-affinity cannot be predicted.
  if (size == 0 || !pod.node.empty() || pod.finished() || pod.repels) return;
  pods_by_size_[size].insert(id);
}

void UncordonThrottle::RemovePod(PodId pod) {
  for (auto& [size, pods] : pods_by_size_) pods.erase(pod);
}

void UncordonThrottle::RecordUncordon(const UnitState& unit, absl::Time time) {
  Uncordon& last = last_in_pool_[unit.record().pool()];
  if (time >= last.time) last = {&unit, time};
}

// Whether pods of several sizes wait for such a node, and one still fits.
bool UncordonThrottle::IsFilling(const Fleet& fleet, NodeId id) const {
  const Node& node = fleet.node(id);
  // The run's own cordon may still be observed briefly after its release.
  if (IsExternallyCordoned(node)) return false;
  Resources free_capacity = node.allocatable;
  for (PodId pod : fleet.PodsOn(id)) {
    if (!fleet.pod(pod).finished()) free_capacity -= fleet.pod(pod).requests;
  }
  int size_count = 0;
  bool fits = false;
  for (const auto& [size, pods] : pods_by_size_) {
    for (PodId candidate : pods | std::views::take(kMaxProbeCount)) {
      const Pod& pod = fleet.pod(candidate);
      if (!Admits(node, pod)) continue;
      ++size_count;
      fits |= free_capacity.Covers(pod.requests);
      break;
    }
  }
  return size_count > 1 && fits;
}

absl::Time UncordonThrottle::GetEarliestTime(const Fleet& fleet,
                                             const UnitState& unit) const {
  const auto last = last_in_pool_.find(unit.record().pool());
  if (last == last_in_pool_.end()) return absl::InfinitePast();
  for (const v1::NodeProgress& node : last->second.unit->record().nodes()) {
    const std::optional<NodeId> id = fleet.FindNode(node.name());
    if (id && IsFilling(fleet, *id)) {
      return std::min(last->second.time + kMaxSchedulerBackoff,
                      unit.timeout_start() + kMaxDelay);
    }
  }
  return absl::InfinitePast();
}

}  // namespace hostwave::run
