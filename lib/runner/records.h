#ifndef HOSTWAVE_LIB_RUNNER_RECORDS_H_
#define HOSTWAVE_LIB_RUNNER_RECORDS_H_

#include <algorithm>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "hostwave/fleet.h"
#include "hostwave/v1/run.pb.h"

// Functions of the messages that a run stores.

namespace hostwave::run {

template <typename Entry, typename Predicate>
void EraseIf(google::protobuf::RepeatedPtrField<Entry>& entries,
             Predicate predicate) {
  entries.erase(std::remove_if(entries.begin(), entries.end(), predicate),
                entries.end());
}

// Sorts the lists by key, and keeps the last of the entries with the same key.
void CompactProgress(v1::Progress& progress);

// 16 hexadecimal digits, the same in every process.
std::string ComputeFingerprint(absl::Span<const std::string> parts);
// The fingerprint of the plan's request, tasks and upgrades.
std::string ComputePlanDigest(const v1::Plan& plan);

std::vector<std::string> ListNodeNames(const v1::Unit& record);
// Whether the unit cordons `node` in its current rebalance attempt.
bool IsCordonedForRebalance(const v1::Unit& record, const std::string& node);
// Gives the unit its full number of rebalance attempts again.
void ResetRebalanceLimit(v1::Unit& record);

// Admitted, and not yet released.
inline bool IsHeld(const v1::Unit& record) {
  return record.has_start() && record.phase() != v1::Unit::DONE;
}
inline bool IsChangingPool(const v1::UpgradeProgress& state) {
  return state.step() != v1::UpgradeProgress::READ &&
         state.step() != v1::UpgradeProgress::DONE;
}
inline bool IsPerNode(const v1::UpgradeProgress& state) {
  return state.upgrade().method() == v1::Upgrade::PER_NODE;
}

v1::PodRef MakePodRef(const Pod& pod);
v1::ReservationRef MakeReservationRef(const Reservation& reservation);
v1::WorkloadRef MakeJobRef(const std::string& ns, const OwnerRef& owner);

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_RECORDS_H_
