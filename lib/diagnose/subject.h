#ifndef HOSTWAVE_LIB_DIAGNOSE_SUBJECT_H_
#define HOSTWAVE_LIB_DIAGNOSE_SUBJECT_H_

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "hostwave/fleet.h"
#include "hostwave/v1/findings.pb.h"
#include "policy/rules.h"

namespace hostwave {

enum class Relevance {
  kNone,
  // The clue names a pool of the subject, or a node on which it may have run.
  kPossible,
  kDirect,
};

// The node, pool, workload or cluster to diagnose. The fleet shows its current
// state, which may differ from that at the time of the disruption.
class Subject {
 public:
  // `request` is resolved. It and `fleet` must outlive the result.
  static absl::StatusOr<Subject> Find(const Fleet& fleet, const Rules& rules,
                                      const v1::DiagnosisRequest& request,
                                      const v1::Evidence& evidence);

  std::string FormatName() const;  // "node a", "the cluster"
  // Whether the fleet or the evidence shows that it exists.
  bool found() const { return found_; }
  // Its nodes in the fleet, and the pods whose terminations are relevant.
  const NodeSet& nodes() const { return nodes_; }
  const std::vector<PodId>& pods() const { return pods_; }

  Relevance GetRelevance(const v1::Clue& clue) const;
  // Whether the clue is a preemption of a VM that is neither Spot nor
  // flex-start. A host maintenance can be recorded as one.
  bool IsStandardVmPreemption(const v1::Clue& clue) const;

 private:
  Subject(const Fleet& fleet, const v1::DiagnosisRequest& request)
      : fleet_(fleet), request_(request) {}

  void FindNodes(const v1::Evidence& evidence);
  absl::Status FindWorkload(const Rules& rules);
  // Also works for a deleted node; empty if the pool is unknown.
  std::string FindPoolName(const std::string& node) const;
  bool MayBeInCluster(const v1::Clue& clue) const;

  const Fleet& fleet_;
  const v1::DiagnosisRequest& request_;
  absl::flat_hash_map<std::string, std::string> pool_by_group_;
  // Nodes that some clue attributes to this cluster.
  absl::flat_hash_set<std::string> cluster_nodes_;
  NodeSet nodes_;
  std::vector<PodId> pods_;
  absl::flat_hash_set<std::string> pod_names_;
  // Its nodes at the time of the disruption, and whether that set is complete.
  absl::flat_hash_set<std::string> node_names_;
  bool all_nodes_known_ = false;
  // The pools that it is in; empty if it might be in any.
  absl::flat_hash_set<std::string> pools_;
  bool found_ = false;
};

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_DIAGNOSE_SUBJECT_H_
