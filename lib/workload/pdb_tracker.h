#ifndef HOSTWAVE_LIB_WORKLOAD_PDB_TRACKER_H_
#define HOSTWAVE_LIB_WORKLOAD_PDB_TRACKER_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "base/typed_index.h"
#include "hostwave/fleet.h"

namespace hostwave {

using PdbId = TypedIndex<struct PdbTag>;  // Dense, by namespace and name.

// A PodDisruptionBudget's state: from its status if that is current, otherwise
// as the disruption controller would compute it.
struct PdbState {
  int expected = 0;
  // The pod count with all up. `expected` also includes inactive pods.
  int full_count = 0;
  int desired = 0;  // How many must stay healthy.
  int healthy = 0;
  // How many evictions it accepts now; negative if it is already violated.
  int allowed = 0;
  bool failed = false;  // It cannot be computed, so it allows nothing.
};

// Whether it expects the pods that it selects, and not its owners' replicas.
inline bool CountsPods(const Pdb& pdb) {
  return pdb.min_available && !pdb.min_available->percent;
}

enum class Eviction { kAccepted, kBudgetExhausted, kUnhealthy, kMultiplePdbs };

// The PDBs of `fleet`, with the pod counts from which their state is computed.
class PdbTracker {
 public:
  struct Entry {
    Pdb pdb;
    int selected = 0;
    int healthy = 0;
    int inactive = 0;    // Terminating or finished.
    int unobserved = 0;  // Healthy in `pdb.status`, and not in the fleet.
    absl::flat_hash_map<int, int> selected_by_scale;
  };

  explicit PdbTracker(const Fleet& fleet);

  int size() const { return static_cast<int>(entries_.size()); }
  const Entry& operator[](PdbId id) const { return entries_[id]; }
  // The PDBs that select `pod`, in ascending order.
  absl::InlinedVector<PdbId, 2> FindMatches(const Pod& pod) const;
  PdbState GetState(PdbId id) const;
  // The eviction API's response now for `pod`, which `pdbs` select.
  Eviction PredictEviction(const Pod& pod, absl::Span<const PdbId> pdbs) const;

  // The id of a controller whose `replicas` a PDB may expect.
  int InternScale(const std::string& ns, const OwnerRef& owner);
  // Adds `delta` pods of the controller `scale`, which may be kNone, to `pdbs`.
  void UpdateCounters(absl::Span<const PdbId> pdbs, int scale, bool is_healthy,
                      bool is_inactive, int delta);
  // Call once, after the fleet's initial pods have been counted.
  void InitUnobservedCounts();
  // Returns false, with no change, if `pdb` is new or has another selector.
  bool Update(const Pdb& pdb);

 private:
  template <typename Value>
  using StringMap = absl::flat_hash_map<std::string, Value>;
  struct Scale {
    std::string ns;
    OwnerRef owner;
    int live_pods = 0;
  };
  // The PDBs of one namespace, by the key and value of one required label.
  struct LabelIndex {
    StringMap<StringMap<std::vector<PdbId>>> by_label;
    std::vector<PdbId> unindexed;
  };

  // Nullopt if a selected pod's controller has no replica count.
  std::optional<int> SumReplicas(const Entry& entry) const;
  PdbState ReadStatus(const Entry& entry) const;
  PdbState ComputeState(const Entry& entry) const;

  const Fleet& fleet_;
  std::vector<Entry> entries_;
  std::vector<Scale> scales_;
  StringMap<PdbId> ids_;
  StringMap<int> scale_ids_;
  StringMap<LabelIndex> index_by_namespace_;
};

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_WORKLOAD_PDB_TRACKER_H_
