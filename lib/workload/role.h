#ifndef HOSTWAVE_LIB_WORKLOAD_ROLE_H_
#define HOSTWAVE_LIB_WORKLOAD_ROLE_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "hostwave/fleet.h"
#include "policy/rules.h"

namespace hostwave {

// There is no kMovable, since that depends on free capacity.
enum class PodKind { kIgnored, kBatch, kServing, kFragile };

// A pod's role, derived from the pod, its owners and the policy.
struct Role {
  PodKind kind = PodKind::kIgnored;
  // Its top owner, in its namespace; the pod itself, as kind "Pod", if it has
  // none. The uid is empty where only labels name the owner.
  OwnerRef workload;
  // Its gang within the namespace, such as "JobSet train"; empty if it has
  // none. The name survives a suspension.
  std::string gang;
  // The gang's declared pod count; 0 if unknown.
  int gang_size = 0;
  // It is one of a workload's replicas, or a part of one, and not of a job.
  bool replica = false;
  // It is stopped by suspending `workload`; otherwise by eviction.
  bool suspend = false;
  // For a fragile pod, such as "has no controller".
  std::string fragility;
  // Its owner's kind is in no table, so restartPolicy decided its kind.
  bool has_unknown_owner = false;
  // For a replica: the sets of several workloads that it shares a default
  // budget with, such as "application serving/llama".
  std::vector<std::string> applications;
  // Why it is in this gang, or why its pod group is not a gang. Static text.
  absl::string_view gang_reason;
};

// Records whether pods differ in a value, such as the pod group under one
// owner, on which their classification depends. Values are never removed, so a
// pod that is being re-created does not change a classification.
class PeerIndex {
 public:
  void Add(const std::string& key, absl::string_view value) {
    Insert(key, value);
  }

  // Adds `value`, and returns whether `key` has had more than one.
  bool AddAndCheckSeveral(const std::string& key, absl::string_view value) {
    Entry& entry = Insert(key, value);
    entry.returned_false |= !entry.has_several;
    return entry.has_several;
  }

  // Whether a result returned since ClearStale has become outdated.
  bool is_stale() const { return is_stale_; }
  void ClearStale() { is_stale_ = false; }

 private:
  struct Entry {
    std::string first_value;
    bool has_several = false;
    bool returned_false = false;
  };

  Entry& Insert(const std::string& key, absl::string_view value) {
    const auto [found, added] = entries_.try_emplace(key);
    Entry& entry = found->second;
    if (added) entry.first_value = std::string(value);
    if (entry.first_value != value) {
      entry.has_several = true;
      is_stale_ |= std::exchange(entry.returned_false, false);
    }
    return entry;
  }

  absl::flat_hash_map<std::string, Entry> entries_;
  bool is_stale_ = false;
};

// Equivalent pods share one result, so AreEquivalent in workloads.cc must
// compare every field that this reads.
Role DeriveRole(const Fleet& fleet, const Rules& rules, const Pod& pod,
                PeerIndex& peers);
// The same without peers.
Role DeriveRole(const Fleet& fleet, const Rules& rules, const Pod& pod);

// Why `pod` has `role`, as a predicate to follow the pod's name.
std::string ExplainRole(const Pod& pod, const Role& role);

// Follows owner references from `owner` to the one that sets the replica count
// or can suspend the pods. A CronJob or an operator's resource does neither.
OwnerRef FindTopOwner(const Fleet& fleet, const Pod& pod, OwnerRef owner);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_WORKLOAD_ROLE_H_
