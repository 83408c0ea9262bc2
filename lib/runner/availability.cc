#include "runner/availability.h"

#include <algorithm>
#include <utility>

namespace hostwave::run {

AvailabilityTracker::AvailabilityTracker(const v1::Plan& plan,
                                         const v1::Progress& progress) {
  for (const v1::WorkloadImpact& workload : plan.workloads()) {
    Entry*& entry = planned_entries_[workload.name()];
    if (entry == nullptr) entry = &entries_.emplace_back();
    entry->record.set_name(workload.name());
    entry->is_service = workload.kind() == v1::PodInfo::SERVING ||
                        workload.kind() == v1::PodInfo::MOVABLE;
    entry->planned_replicas = workload.replicas();
    entry->planned_floor = workload.floor();
  }
  for (const v1::Availability& record : progress.availability()) {
    const auto planned = planned_entries_.find(record.name());
    Entry& entry = planned != planned_entries_.end() ? *planned->second
                                                     : entries_.emplace_back();
    entry.record = record;
    entry.is_recorded = true;
  }
}

void AvailabilityTracker::UpdateCounts(const CountedPod& pod, int delta) {
  changed_entries_.insert(pod.entry);
  if (GangCounts* gang = pod.gang) {
    gang->healthy_count += delta;
    const bool is_available = gang->healthy_count >= gang->size;
    delta = int{is_available} -
            int{std::exchange(gang->is_available, is_available)};
  }
  pod.entry->available_count += delta;
}

void AvailabilityTracker::AddPod(const Workloads& workloads, PodId id) {
  const PodClassification& pod = workloads.pod(id);
  if (!pod.healthy || pod.workload == kNone) return;
  const auto planned =
      planned_entries_.find(workloads.workload(pod.workload).name);
  if (planned == planned_entries_.end()) return;
  if (id >= std::ssize(pods_)) pods_.resize(id + 1);
  pods_[id] = {planned->second};
  if (pod.gang != kNone) {
    const Gang& gang = workloads.gang(pod.gang);
    const auto [entry, is_new] = planned->second->gangs.try_emplace(gang.name);
    pods_[id].gang = &entry->second;
    // The first observed size: later the gang also has terminating pods.
    if (is_new) {
      const auto is_live = [&](PodId member) {
        return workloads.pod(member).live();
      };
      entry->second.size =
          gang.size > 0
              ? gang.size
              : static_cast<int>(std::ranges::count_if(gang.pods, is_live));
    }
  }
  UpdateCounts(pods_[id], +1);
}

void AvailabilityTracker::RemovePod(PodId pod, Cause cause) {
  if (pod >= std::ssize(pods_) || pods_[pod].entry == nullptr) return;
  Entry& entry = *pods_[pod].entry;
  const int previous_count = entry.available_count;
  UpdateCounts(std::exchange(pods_[pod], {}), -1);
  if (cause == Cause::kMaintenance && !entry.initial_count)
    entry.initial_count = previous_count;
  if (cause == Cause::kCompletion && entry.initial_count)
    *entry.initial_count -= previous_count - entry.available_count;
}

void AvailabilityTracker::RemoveAllPods() {
  for (PodId pod = 0; pod < std::ssize(pods_); ++pod)
    RemovePod(pod, Cause::kOther);
}

void AvailabilityTracker::AssumeServicesDisrupted() {
  for (Entry& entry : entries_) {
    if (entry.is_service) entry.initial_count = entry.planned_replicas;
  }
}

// If no owner specifies the replica count, it is `initial_count`.
int AvailabilityTracker::ComputeFloor(const Workloads& workloads,
                                      Entry& entry) {
  const std::optional<WorkloadId> id =
      workloads.FindWorkload(entry.record.name());
  const std::optional<int> desired =
      id ? workloads.GetDesiredReplicas(*id) : std::nullopt;
  entry.has_seen_owner |= desired.has_value();
  const int replicas =
      desired.value_or(entry.has_seen_owner ? 0 : *entry.initial_count);
  const int removed_count = std::max(0, entry.planned_replicas - replicas);
  return std::max(0, entry.planned_floor - removed_count);
}

std::vector<v1::Availability> AvailabilityTracker::TakeChanges(
    const Workloads& workloads) {
  std::vector<v1::Availability> changes;
  for (Entry* entry : std::exchange(changed_entries_, {})) {
    v1::Availability& record = entry->record;
    const int count = entry->available_count;
    if (record.replicas() == 0)
      record.set_replicas(entry->initial_count.value_or(count));
    if (count >= entry->initial_count) entry->initial_count.reset();
    if (!entry->initial_count) continue;
    const int floor = ComputeFloor(workloads, *entry);
    // A count below its floor replaces a lower one that was not below its own.
    if (entry->is_recorded &&
        std::pair(count >= floor, count) >=
            std::pair(record.lowest_available() >= record.floor(),
                      record.lowest_available())) {
      continue;
    }
    entry->is_recorded = true;
    record.set_lowest_available(count);
    record.set_floor(floor);
    changes.push_back(record);
  }
  std::ranges::sort(changes, {}, &v1::Availability::name);
  return changes;
}

void AvailabilityTracker::AppendRecords(v1::Progress& progress) const {
  for (const Entry& entry : entries_) {
    if (entry.is_recorded) *progress.add_availability() = entry.record;
  }
}

}  // namespace hostwave::run
