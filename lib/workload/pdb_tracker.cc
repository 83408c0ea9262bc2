#include "workload/pdb_tracker.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "hostwave/select.h"
#include "selector/match.h"

namespace hostwave {
namespace {

// Kubernetes rounds both of a PDB's percentages up.
int ResolveAmount(const Pdb::Amount& amount, int total) {
  if (!amount.percent) return amount.value;
  return static_cast<int>((int64_t{amount.value} * total + 99) / 100);
}

bool AlwaysHasScale(const std::string& kind) {
  return kind == "Deployment" || kind == "ReplicaSet" ||
         kind == "StatefulSet" || kind == "ReplicationController";
}

int CountUnobserved(const PdbTracker::Entry& entry) {
  if (!entry.pdb.status) return 0;
  const Pdb::Status& status = *entry.pdb.status;
  const int missing =
      std::max(status.expected_pods, status.current_healthy) - entry.selected;
  return std::max(0, std::min(missing, status.current_healthy - entry.healthy));
}

}  // namespace

PdbTracker::PdbTracker(const Fleet& fleet) : fleet_(fleet) {
  const std::vector<const Pdb*> pdbs = fleet.pdbs();
  // Each PDB is indexed by its rarest required label: the most selective one.
  absl::flat_hash_map<std::pair<absl::string_view, absl::string_view>, int>
      use_counts(pdbs.size());
  for (const Pdb* pdb : pdbs) {
    if (!pdb->selector) continue;
    for (const Requirement& requirement : *pdb->selector) {
      for (const std::string& value : requirement.values)
        ++use_counts[{requirement.key, value}];
    }
  }
  const auto get_use_count = [&](const Requirement& requirement) {
    return use_counts[{requirement.key, requirement.values[0]}];
  };
  entries_.reserve(pdbs.size());
  ids_.reserve(pdbs.size());
  for (const Pdb* pdb : pdbs) {
    const PdbId id = ids_.try_emplace(QualifyName(*pdb), size()).first->second;
    entries_.push_back({.pdb = *pdb});
    if (!pdb->selector) continue;
    const Requirement* rarest = nullptr;
    for (const Requirement& requirement : *pdb->selector) {
      if (requirement.op != Requirement::Op::kIn || requirement.values.empty())
        continue;
      if (!rarest || get_use_count(requirement) < get_use_count(*rarest))
        rarest = &requirement;
    }
    LabelIndex& index = index_by_namespace_[pdb->ns];
    if (rarest == nullptr) {
      index.unindexed.push_back(id);
      continue;
    }
    for (const std::string& value : rarest->values) {
      std::vector<PdbId>& bucket = index.by_label[rarest->key][value];
      if (bucket.empty() || bucket.back() != id) bucket.push_back(id);
    }
  }
}

absl::InlinedVector<PdbId, 2> PdbTracker::FindMatches(const Pod& pod) const {
  absl::InlinedVector<PdbId, 2> matches;
  const auto index = index_by_namespace_.find(pod.ns);
  if (index == index_by_namespace_.end()) return matches;
  const auto add_matches = [&](const std::vector<PdbId>& candidates) {
    for (const PdbId id : candidates) {
      if (Matches(*entries_[id].pdb.selector, pod.labels))
        matches.push_back(id);
    }
  };
  add_matches(index->second.unindexed);
  for (const auto& [key, value] : pod.labels) {
    const auto values = index->second.by_label.find(key);
    if (values == index->second.by_label.end()) continue;
    const auto bucket = values->second.find(value);
    if (bucket != values->second.end()) add_matches(bucket->second);
  }
  std::ranges::sort(matches);
  return matches;
}

int PdbTracker::InternScale(const std::string& ns, const OwnerRef& owner) {
  const auto [found, added] = scale_ids_.try_emplace(
      absl::StrCat(owner.kind, " ", ns, "/", owner.name), scales_.size());
  if (added) scales_.push_back({.ns = ns, .owner = owner});
  return found->second;
}

void PdbTracker::UpdateCounters(absl::Span<const PdbId> pdbs, int scale,
                                bool is_healthy, bool is_inactive, int delta) {
  if (scale != kNone && !is_inactive) scales_[scale].live_pods += delta;
  for (const PdbId id : pdbs) {
    Entry& entry = entries_[id];
    entry.selected += delta;
    if (is_healthy) entry.healthy += delta;
    if (is_inactive) entry.inactive += delta;
    if (scale != kNone && (entry.selected_by_scale[scale] += delta) == 0)
      entry.selected_by_scale.erase(scale);
  }
}

void PdbTracker::InitUnobservedCounts() {
  for (Entry& entry : entries_) entry.unobserved = CountUnobserved(entry);
}

bool PdbTracker::Update(const Pdb& pdb) {
  const auto id = ids_.find(QualifyName(pdb));
  if (id == ids_.end()) return false;
  Entry& entry = entries_[id->second];
  if (entry.pdb.selector != pdb.selector) return false;
  entry.pdb = pdb;
  // Never grows: a live status that counts more pods than the fleet is stale.
  if (pdb.status)
    entry.unobserved = std::min(entry.unobserved, CountUnobserved(entry));
  return true;
}

std::optional<int> PdbTracker::SumReplicas(const Entry& entry) const {
  int64_t total = 0;
  for (const auto& [id, pods] : entry.selected_by_scale) {
    const Scale& scale = scales_[id];
    const Controller* owner =
        fleet_.FindController(scale.owner.kind, scale.ns, scale.owner.name);
    if (owner != nullptr && owner->replicas) {
      total += *owner->replicas;
    } else if (AlwaysHasScale(scale.owner.kind)) {
      total += scale.live_pods;
    } else {
      return std::nullopt;
    }
  }
  return static_cast<int>(std::min<int64_t>(total, INT32_MAX));
}

PdbState PdbTracker::GetState(PdbId id) const {
  const Entry& entry = entries_[id];
  PdbState state = entry.pdb.status ? ReadStatus(entry) : ComputeState(entry);
  state.full_count = state.expected;
  if (!CountsPods(entry.pdb)) return state;
  // The status may not count all selected pods yet.
  state.full_count = std::max(state.expected, entry.selected);
  if (entry.inactive > 0) {
    // An inactive pod still counts until its replacement is created.
    state.full_count =
        std::clamp(SumReplicas(entry).value_or(0),
                   state.full_count - entry.inactive, state.full_count);
  }
  return state;
}

PdbState PdbTracker::ReadStatus(const Entry& entry) const {
  const Pdb::Status& status = *entry.pdb.status;
  PdbState state = {.expected = status.expected_pods,
                    .desired = status.desired_healthy,
                    .healthy = status.current_healthy,
                    .failed = status.sync_failed};
  if (state.failed) return state;
  if (state.expected == 0) {
    // The status may predate the pods, but the eviction API still uses it.
    const PdbState computed = ComputeState(entry);
    state.expected = computed.expected;
    state.desired = std::max(state.desired, computed.desired);
  }
  state.allowed = std::min(status.disruptions_allowed,
                           entry.healthy + entry.unobserved - state.desired);
  return state;
}

PdbState PdbTracker::ComputeState(const Entry& entry) const {
  const Pdb& pdb = entry.pdb;
  const int healthy = entry.healthy + entry.unobserved;
  PdbState state = {.healthy = healthy};
  if (CountsPods(pdb)) {
    state.expected = entry.selected;
    state.desired = pdb.min_available->value;
  } else if (pdb.min_available || pdb.max_unavailable) {
    const std::optional<int> scale = SumReplicas(entry);
    if (!scale) return {.healthy = healthy, .failed = true};
    state.expected = *scale;
    state.desired =
        pdb.min_available
            ? ResolveAmount(*pdb.min_available, *scale)
            : std::max(0, *scale - ResolveAmount(*pdb.max_unavailable, *scale));
  }
  state.allowed = state.expected > 0 ? healthy - state.desired : 0;
  return state;
}

Eviction PdbTracker::PredictEviction(const Pod& pod,
                                     absl::Span<const PdbId> pdbs) const {
  if (pod.finished() || pod.phase == PodPhase::kPending || pod.terminating ||
      pdbs.empty()) {
    return Eviction::kAccepted;
  }
  if (pdbs.size() > 1) return Eviction::kMultiplePdbs;
  const PdbState state = GetState(pdbs[0]);
  if (pod.ready)
    return state.allowed > 0 ? Eviction::kAccepted : Eviction::kBudgetExhausted;
  const auto policy = entries_[pdbs[0]].pdb.unhealthy_policy;
  if (policy == Pdb::UnhealthyPolicy::kAlwaysAllow) return Eviction::kAccepted;
  if (policy == Pdb::UnhealthyPolicy::kIfHealthyBudget &&
      ((state.healthy >= state.desired && state.desired > 0) ||
       state.allowed > 0))
    return Eviction::kAccepted;
  return Eviction::kUnhealthy;
}

}  // namespace hostwave
