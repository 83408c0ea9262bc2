#include "runner/records.h"

#include <cstdint>
#include <map>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"

namespace hostwave::run {
namespace {

template <typename Entry, typename GetKey>
void KeepLast(google::protobuf::RepeatedPtrField<Entry>& entries,
              GetKey get_key) {
  std::map<std::string, Entry> last;
  for (Entry& entry : entries) last[(entry.*get_key)()].Swap(&entry);
  entries.Clear();
  for (auto& [key, entry] : last) entries.Add(std::move(entry));
}

}  // namespace

void CompactProgress(v1::Progress& progress) {
  KeepLast(*progress.mutable_units(), &v1::Unit::id);
  KeepLast(*progress.mutable_availability(), &v1::Availability::name);
}

std::string ComputeFingerprint(absl::Span<const std::string> parts) {
  // FNV-1a, because it is stored: Abseil's hash differs between processes.
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : parts | std::views::join)
    hash = (hash ^ byte) * 0x100000001b3;
  return absl::StrCat(absl::Hex(hash, absl::kZeroPad16));
}

std::string ComputePlanDigest(const v1::Plan& plan) {
  std::vector<std::string> parts = {plan.request().SerializeAsString()};
  for (const v1::Task& task : plan.tasks())
    parts.push_back(task.SerializeAsString());
  for (const v1::Upgrade& upgrade : plan.upgrades())
    parts.push_back(upgrade.SerializeAsString());
  return ComputeFingerprint(parts);
}

std::vector<std::string> ListNodeNames(const v1::Unit& record) {
  return {std::from_range,
          std::views::transform(record.nodes(), &v1::NodeProgress::name)};
}

bool IsCordonedForRebalance(const v1::Unit& record, const std::string& node) {
  return node == record.crowded_node() ||
         std::ranges::binary_search(record.closed_nodes(), node);
}

void ResetRebalanceLimit(v1::Unit& record) {
  record.clear_min_surplus();
  record.clear_failed_rebalance_count();
}

v1::PodRef MakePodRef(const Pod& pod) {
  v1::PodRef ref;
  ref.set_namespace_(pod.ns);
  ref.set_name(pod.name);
  ref.set_uid(pod.uid);
  return ref;
}

v1::ReservationRef MakeReservationRef(const Reservation& reservation) {
  v1::ReservationRef ref;
  ref.set_project(reservation.project);
  ref.set_zone(reservation.zone);
  ref.set_name(reservation.name);
  return ref;
}

v1::WorkloadRef MakeJobRef(const std::string& ns, const OwnerRef& owner) {
  v1::WorkloadRef ref;
  ref.set_api_version(owner.api_version);
  ref.set_kind(owner.kind);
  ref.set_namespace_(ns);
  ref.set_name(owner.name);
  ref.set_uid(owner.uid);
  return ref;
}

}  // namespace hostwave::run
