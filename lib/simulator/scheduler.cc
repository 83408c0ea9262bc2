#include "simulator/scheduler.h"

#include <algorithm>
#include <utility>

#include "base/times.h"
#include "hostwave/select.h"
#include "selector/match.h"

namespace hostwave::sim {
namespace {

// How many pods of one queue a node rejects before it tries the next queue.
constexpr int kMaxRejections = 16;

}  // namespace

Scheduler::Scheduler(SimulatedCluster& cluster) : cluster_(cluster) {
  cluster.AddListener(*this);
  for (NodeUsage& usage : usage_) usage.initially_used = usage.used;
}

Scheduler::NodeUsage& Scheduler::GetUsage(NodeId node) {
  if (std::cmp_less_equal(usage_.size(), node)) usage_.resize(node + 1);
  return usage_[node];
}

void Scheduler::OnPod(PodId id, int sign) {
  const Pod& pod = fleet_.pod(id);
  const std::optional<NodeId> node = fleet_.NodeOf(id);
  if (!node) return;
  NodeUsage& usage = GetUsage(*node);
  usage.has_pod_data = true;
  changed_nodes_.emplace(pod.node, *node);
  if (pod.finished()) return;
  sign > 0 ? usage.used += pod.requests : usage.used -= pod.requests;
}

void Scheduler::OnNode(NodeId node, int /*sign*/) {
  changed_nodes_.emplace(fleet_.node(node).name, node);
}

std::optional<Resources> Scheduler::GetFreeCapacity(NodeId id) {
  const NodeUsage& usage = GetUsage(id);
  if (!fleet_.nodes().Contains(id) || !usage.has_pod_data) return std::nullopt;
  const Node& node = fleet_.node(id);
  if (!node.ready || node.cordoned) return std::nullopt;
  Resources free = node.allocatable;
  const Resources& minimum = usage.initially_used;
  free.cpu_millis = std::max(free.cpu_millis, minimum.cpu_millis);
  free.memory_bytes = std::max(free.memory_bytes, minimum.memory_bytes);
  free.pods = std::max(free.pods, minimum.pods);
  if (!node.maintenance_active) {
    free.gpus = std::max(free.gpus, minimum.gpus);
    free.tpus = std::max(free.tpus, minimum.tpus);
  }
  return free -= usage.used;
}

bool Scheduler::HasCapacity(NodeId node, const Pod& pod) {
  const std::optional<Resources> free = GetFreeCapacity(node);
  return free && free->Covers(pod.requests);
}

void Scheduler::UpdateIndexes(NodeId id) {
  const std::optional<Resources> free = GetFreeCapacity(id);
  const bool is_fallback = free && (!fleet_.node(id).awaited_by.empty() ||
                                    fleet_.node(id).maintenance_active);
  preferred_nodes_.Set(id, is_fallback ? std::nullopt : free);
  fallback_nodes_.Set(id, is_fallback ? free : std::nullopt);
}

PodId Scheduler::SubmitPod(PodTemplate source, std::function<void()> on_ready) {
  Pod pod = source.pod;
  pod.node.clear();
  pod.phase = PodPhase::kPending;
  pod.ready = false;
  pod.created = cluster_.now();
  cluster_.Put(std::move(pod));
  new_pods_.push_back(
      std::make_shared<PendingPod>(std::move(source), std::move(on_ready)));
  return *cluster_.FindPod(new_pods_.back()->pod);
}

bool Scheduler::IsPending(const PendingPod& pending) const {
  return !pending.bound && cluster_.FindPod(pending.pod);
}

bool Scheduler::CanRunOn(const PendingPod& pending, NodeId id) const {
  const Node& node = fleet_.node(id);
  const bool is_replacement =
      node.hardware.pool == pending.pool && node.created >= start_time_;
  return node.name == pending.pod.node ||
         ((!pending.pinned || is_replacement) && Admits(node, pending.pod));
}

void Scheduler::BindPod(const std::shared_ptr<PendingPod>& pending,
                        NodeId node) {
  pending->bound = true;
  cluster_.EditPod(*cluster_.FindPod(pending->pod), [&](Pod& pod) {
    pod.node = fleet_.node(node).name;
    pod.phase = PodPhase::kRunning;
  });
  UpdateIndexes(node);
  if (!pending->pod.ready) return;
  const absl::Duration startup_time =
      std::min(absl::Minutes(1), FromProto(cluster_.durations().move())) +
      FromProto(cluster_.durations().warm_up());
  cluster_.RunAfter(startup_time, [this, pending] {
    const std::optional<PodId> id = cluster_.FindPod(pending->pod);
    if (!id || fleet_.pod(*id).terminating) return;
    cluster_.EditPod(*id, [](Pod& pod) { pod.ready = true; });
    if (pending->on_ready) pending->on_ready();
  });
}

void Scheduler::BindOrEnqueue(const std::shared_ptr<PendingPod>& pending) {
  const Pod& pod = pending->pod;
  const bool pinned = pending->pinned;
  const std::optional<NodeId> old = fleet_.FindNode(pod.node);
  if (old) {
    const Node& node = fleet_.node(*old);
    // The real scheduler prefers the emptiest node, which is the drained one.
    if ((node.cordoned && node.ready && ToleratesCordon(pod)) ||
        (HasCapacity(*old, pod) && (pinned || node.awaited_by.empty())))
      return BindPod(pending, *old);
  }
  if (!pinned) {
    std::optional<NodeId> node = preferred_nodes_.Allocate(pod);
    if (!node) node = fallback_nodes_.Allocate(pod);
    if (node) return BindPod(pending, *node);
    const auto is_terminating = [this](PodId id) {
      return fleet_.pod(id).terminating;
    };
    if (old && GetFreeCapacity(*old) &&
        std::ranges::any_of(fleet_.PodsOn(*old), is_terminating))
      return deferred_pods_[pod.node].push_back(pending);
  }
  if (old) queues_by_old_node_[pod.node].push_back(pending);
  if (old && pinned) return;
  queues_[{-pod.requests.accelerators(), -pod.requests.cpu_millis,
           -pod.requests.memory_bytes, pending->pool}]
      .push_back(pending);
  if (!pinned) return;
  for (NodeId id : fleet_.NodesInPool(pending->pool)) {
    if (HasCapacity(id, pod) && CanRunOn(*pending, id))
      return BindPod(pending, id);
  }
}

void Scheduler::FillFromQueue(NodeId node, Queue& queue) {
  int rejection_count = 0;
  for (auto next = queue.begin();
       next != queue.end() && rejection_count < kMaxRejections;) {
    const PendingPod& pending = **next;
    if (IsPending(pending)) {
      if (!HasCapacity(node, pending.pod) || !CanRunOn(pending, node)) {
        ++rejection_count;
        ++next;
        continue;
      }
      BindPod(*next, node);
    }
    next = queue.erase(next);
  }
}

void Scheduler::FillFromQueues(NodeId node) {
  // Skips the queues that request too many accelerators: most nodes are full
  // again by now, and there is a queue for every pool.
  auto entry = queues_.lower_bound(
      {-GetFreeCapacity(node)->accelerators(), INT64_MIN, 0, ""});
  while (entry != queues_.end()) {
    Queue& queue = entry->second;
    const PendingPod& first = *queue.front();
    if (first.bound || (HasCapacity(node, first.pod) &&
                        (first.pool == fleet_.node(node).hardware.pool ||
                         CanRunOn(first, node))))
      FillFromQueue(node, queue);
    entry = queue.empty() ? queues_.erase(entry) : std::next(entry);
  }
}

void Scheduler::SchedulePods() {
  std::vector<NodeId> schedulable_nodes;
  for (const auto& [name, node] : std::exchange(changed_nodes_, {})) {
    UpdateIndexes(node);
    if (const auto deferred = deferred_pods_.extract(name))
      new_pods_.append_range(deferred.mapped());
    const bool schedulable = GetFreeCapacity(node).has_value();
    if (schedulable) schedulable_nodes.push_back(node);
    const auto queue = queues_by_old_node_.find(name);
    if (queue == queues_by_old_node_.end()) continue;
    if (schedulable) {
      FillFromQueue(node, queue->second);
    } else if (!fleet_.nodes().Contains(node)) {
      for (const auto& pending : queue->second) {
        if (pending->pinned) new_pods_.push_back(pending);
      }
      queues_by_old_node_.erase(queue);
    }
  }
  for (NodeId node : schedulable_nodes) FillFromQueues(node);
  for (const auto& pending : std::exchange(new_pods_, {})) {
    if (IsPending(*pending)) BindOrEnqueue(pending);
  }
  changed_nodes_.clear();  // Binding a pod frees no capacity.
}

}  // namespace hostwave::sim
