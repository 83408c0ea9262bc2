#include "diagnose/subject.h"

#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "base/times.h"
#include "diagnose/clues.h"
#include "diagnose/queries.h"
#include "workload/role.h"

namespace hostwave {
namespace {

// The nodes of one instance group differ only after their last hyphen.
std::string GetInstanceGroup(const std::string& node) {
  return node.substr(0, node.rfind('-'));
}

// A parsed "[KIND ][NAMESPACE/]NAME". It points into the text.
struct WorkloadName {
  explicit WorkloadName(absl::string_view text) {
    if (const size_t space = text.find(' '); space != text.npos) {
      kind = text.substr(0, space);
      text.remove_prefix(space + 1);
    }
    if (const size_t slash = text.find('/'); slash != text.npos) {
      ns = text.substr(0, slash);
      text.remove_prefix(slash + 1);
    }
    name = text;
  }

  bool Matches(absl::string_view object_kind,
               absl::string_view object_name) const {
    return name == object_name &&
           (kind.empty() || absl::EqualsIgnoreCase(kind, object_kind));
  }

  absl::string_view kind;
  absl::string_view ns;
  absl::string_view name;
};

bool OwnsPod(const WorkloadName& workload, const Fleet& fleet,
             const Rules& rules, const Pod& pod) {
  if (!workload.ns.empty() && workload.ns != pod.ns) return false;
  if (workload.Matches("Pod", pod.name) ||
      workload.Matches(pod.controller.kind, pod.controller.name)) {
    return true;
  }
  // A finished pod has no role, but is likely to be the disrupted one.
  Pod running_pod;
  if (pod.finished()) (running_pod = pod).phase = PodPhase::kRunning;
  const OwnerRef owner =
      DeriveRole(fleet, rules, pod.finished() ? running_pod : pod).workload;
  return workload.Matches(owner.kind, owner.name);
}

// Whether `pod` is finished, and all its terminations precede `time`.
bool FinishedBefore(const Pod& pod, absl::Time time) {
  const auto is_earlier = [time](const Termination& termination) {
    return termination.time != absl::InfinitePast() && termination.time < time;
  };
  return pod.finished() && !pod.terminations.empty() &&
         std::ranges::all_of(pod.terminations, is_earlier);
}

}  // namespace

absl::StatusOr<Subject> Subject::Find(const Fleet& fleet, const Rules& rules,
                                      const v1::DiagnosisRequest& request,
                                      const v1::Evidence& evidence) {
  Subject subject(fleet, request);
  for (const NodeId id : fleet.SortedByName(fleet.nodes())) {
    const Node& node = fleet.node(id);
    if (node.hardware.pool.empty()) continue;
    subject.pool_by_group_.emplace(GetInstanceGroup(node.name),
                                   node.hardware.pool);
  }
  for (const v1::Clue& clue : evidence.clues()) {
    if (!clue.cluster().empty() && clue.cluster() == request.cluster()) {
      subject.cluster_nodes_.insert(clue.node());
    }
  }
  if (request.workload().empty()) {
    subject.FindNodes(evidence);
  } else {
    HOSTWAVE_RETURN_IF_ERROR(subject.FindWorkload(rules));
  }
  for (const PodId id : subject.pods_) {
    subject.pod_names_.insert(QualifyName(fleet.pod(id)));
  }
  subject.pools_.erase("");
  return subject;
}

void Subject::FindNodes(const v1::Evidence& evidence) {
  const std::string& node = request_.node();
  const std::string& pool = request_.pool();
  const auto names_subject = [&](const v1::Clue& clue) {
    return node.empty() ? clue.pool() == pool : clue.node() == node;
  };
  if (!node.empty()) {
    node_names_.insert(node);
    const std::optional<NodeId> id = fleet_.FindNode(node);
    if (id) nodes_.Insert(*id);
    // All hosts of a TPU slice are interrupted together.
    if (id && fleet_.node(*id).hardware.multi_host_tpu) {
      for (const NodeId peer : fleet_.NodesInPool(FindPoolName(node)))
        node_names_.insert(fleet_.node(peer).name);
    }
  } else if (!pool.empty()) {
    for (const NodeId id : fleet_.NodesInPool(pool)) nodes_.Insert(id);
  } else {
    nodes_ = fleet_.nodes();
  }
  // An unconfirmed name may be mistyped, so any node could be the subject.
  found_ =
      !nodes_.empty() || std::ranges::any_of(evidence.clues(), names_subject);
  if (found_) {
    all_nodes_known_ = !node.empty();
    pools_.insert(node.empty() ? pool : FindPoolName(node));
  }
  for (const NodeId id : nodes_.ids()) {
    for (const PodId pod : fleet_.PodsOn(id)) {
      if (fleet_.pod(pod).wants_accelerator()) pods_.push_back(pod);
    }
  }
}

absl::Status Subject::FindWorkload(const Rules& rules) {
  const WorkloadName workload(request_.workload());
  std::set<std::string> namespaces;
  const absl::Time start = GetWindowStart(request_);
  // Pods may have moved since a snapshot was taken.
  bool is_complete = fleet_.facts().captured.value_or(start) >= start;
  for (const PodId id : fleet_.pods()) {
    const Pod& pod = fleet_.pod(id);
    if (!OwnsPod(workload, fleet_, rules, pod)) continue;
    pods_.push_back(id);
    namespaces.insert(pod.ns);
    // An evicted pod is deleted. The only evidence of it is its replacement or,
    // if its job then failed, the terminations of its peers.
    const bool has_ended = pod.finished() || pod.terminating;
    is_complete &= pod.created < start && !pod.node.empty() &&
                   (!has_ended || workload.Matches("Pod", pod.name));
    if (pod.node.empty()) continue;
    if (pod.created <= FromProto(request_.time()) &&
        !FinishedBefore(pod, start))
      node_names_.insert(pod.node);
    if (const std::optional<NodeId> node = fleet_.NodeOf(id))
      nodes_.Insert(*node);
    pools_.insert(FindPoolName(pod.node));
  }
  found_ = !pods_.empty();
  all_nodes_known_ = found_ && is_complete;
  if (namespaces.size() <= 1) return absl::OkStatus();
  return Invalid("workload: \"", request_.workload(),
                 "\" is in the namespaces ", FormatList(namespaces),
                 "; give it as NAMESPACE/NAME");
}

std::string Subject::FormatName() const {
  if (!request_.node().empty()) return "node " + request_.node();
  if (!request_.pool().empty()) return "pool " + request_.pool();
  return request_.workload().empty() ? "the cluster" : request_.workload();
}

std::string Subject::FindPoolName(const std::string& node) const {
  if (const std::optional<NodeId> id = fleet_.FindNode(node)) {
    return fleet_.node(*id).hardware.pool;
  }
  const auto found = pool_by_group_.find(GetInstanceGroup(node));
  return found == pool_by_group_.end() ? "" : found->second;
}

// The audit log has every VM of the project, and names no cluster. A GKE VM's
// name starts with "gke-" ("gk3-" in Autopilot), followed by a prefix of the
// cluster's name, or by "tpu" for a TPU slice.
bool Subject::MayBeInCluster(const v1::Clue& clue) const {
  if (fleet_.nodes().empty()) return true;
  absl::string_view name = clue.node();
  return (absl::ConsumePrefix(&name, "gke-") ||
          absl::ConsumePrefix(&name, "gk3-")) &&
         (absl::StartsWith(name, "tpu-") ||
          absl::StartsWith(name, request_.cluster().substr(0, 10)));
}

bool Subject::IsStandardVmPreemption(const v1::Clue& clue) const {
  // A pod is preempted by the scheduler, on any node.
  if (clue.cause() != v1::Clue::PREEMPTION || !clue.pod().empty()) return false;
  const auto is_standard = [this](NodeId id) {
    return fleet_.node(id).hardware.provisioning == Provisioning::kStandard;
  };
  if (const std::optional<NodeId> id = fleet_.FindNode(clue.node()))
    return is_standard(*id);
  const auto nodes = fleet_.NodesInPool(
      clue.pool().empty() ? FindPoolName(clue.node()) : clue.pool());
  return !nodes.empty() && std::ranges::all_of(nodes, is_standard);
}

Relevance Subject::GetRelevance(const v1::Clue& clue) const {
  if (!clue.pod().empty()) {
    return pod_names_.contains(clue.pod()) ? Relevance::kDirect
                                           : Relevance::kNone;
  }
  const bool in_fleet = fleet_.FindNode(clue.node()).has_value();
  if (!in_fleet && !clue.cluster().empty() && !request_.cluster().empty() &&
      clue.cluster() != request_.cluster()) {
    return Relevance::kNone;
  }
  if (node_names_.contains(clue.node())) {
    // A node may have run out of memory through any of its pods.
    const bool is_node_oom = clue.cause() == v1::Clue::OUT_OF_MEMORY &&
                             clue.node() != request_.node();
    return is_node_oom ? Relevance::kPossible : Relevance::kDirect;
  }
  if (all_nodes_known_ && !clue.node().empty()) return Relevance::kNone;

  const std::string pool =
      clue.pool().empty() ? FindPoolName(clue.node()) : clue.pool();
  const bool in_cluster = in_fleet || !pool.empty() ||
                          !clue.cluster().empty() || clue.node().empty() ||
                          cluster_nodes_.contains(clue.node());
  if (!in_cluster && !MayBeInCluster(clue)) return Relevance::kNone;
  // A job may restart in another pool, such as an idle TPU slice.
  const bool allows_any_pool =
      !request_.workload().empty() && !all_nodes_known_ && !IsOperation(clue);
  if (!allows_any_pool && !pool.empty() && !pools_.empty() &&
      !pools_.contains(pool))
    return Relevance::kNone;
  if (!request_.pool().empty()) {
    return pool == request_.pool() ? Relevance::kDirect : Relevance::kPossible;
  }
  const bool is_cluster_request =
      request_.node().empty() && request_.workload().empty();
  // If no cluster is identified, all evidence is assumed to be about it.
  const bool is_cluster_unknown =
      fleet_.nodes().empty() && request_.cluster().empty();
  return is_cluster_request && (in_cluster || is_cluster_unknown)
             ? Relevance::kDirect
             : Relevance::kPossible;
}

}  // namespace hostwave
