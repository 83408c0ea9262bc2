#include "simulator/pools.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/times.h"
#include "base/version.h"
#include "workload/host_state.h"

namespace hostwave::sim {
namespace {

using run::FindNode;

// How long GKE honours PDBs on each node.
constexpr absl::Duration kDrainTimeout = absl::Hours(1);
constexpr char kAutopilotError[] = "the pool is Autopilot-managed";

std::string FormatDefinition(const std::string& pool) {
  return absl::StrCat(R"({"name":")", pool, R"("})");
}

}  // namespace

Pools::Pool* Pools::FindPool(const std::string& name) {
  if (pools_.contains(name)) return &pools_[name];
  const NodePool* spec = fleet_.FindPool(name);
  if (spec == nullptr && fleet_.NodesInPool(name).empty()) return nullptr;
  Pool& pool = pools_[name];
  pool.name = name;
  pool.surge.set_max_surge(spec != nullptr ? spec->max_surge : 1);
  pool.surge.set_max_unavailable(spec != nullptr ? spec->max_unavailable : 0);
  pool.autopilot_managed = spec != nullptr && spec->autopilot_managed;
  return &pool;
}

std::optional<v1::ActionResult> Pools::FindRejection(const Pool* pool,
                                                     bool expect_deleted) {
  if (pool == nullptr) return MakeResult(Outcome::REFUSED, "no such pool");
  if (!pool->running_operation.empty())
    return MakeResult(Outcome::RETRY, "the pool has an operation running");
  if (pool->deleted == expect_deleted) return std::nullopt;
  return MakeResult(Outcome::REFUSED,
                    pool->deleted ? "no such pool" : "the pool exists");
}

v1::ActionResult Pools::BeginOperation(Pool& pool) {
  pool.running_operation = absl::StrCat("operation-", cluster_.GenerateId());
  operations_[pool.running_operation].set_name(pool.running_operation);
  v1::ActionResult result = MakeResult(Outcome::ACCEPTED);
  result.set_operation(pool.running_operation);
  return result;
}

void Pools::EndOperation(Pool& pool, std::optional<std::string> error) {
  auto& operation = operations_[std::exchange(pool.running_operation, "")];
  pool.rollout.reset();
  operation.set_state(error ? v1::Operation::FAILED : v1::Operation::SUCCEEDED);
  operation.set_error(std::move(error).value_or(""));
  cluster_.ReportOperation(operation);
  const NodePool* spec = fleet_.FindPool(pool.name);
  if (spec == nullptr || pool.deleted) return;
  NodePool upgraded = *spec;
  upgraded.version = pool.version;
  cluster_.Put(std::move(upgraded));
}

v1::ActionResult Pools::FollowOperation(const std::string& name) {
  if (!operations_.contains(name))
    return MakeResult(Outcome::REFUSED, "no such operation");
  cluster_.ReportOperation(operations_[name]);
  return MakeResult(Outcome::DONE);
}

v1::ActionResult Pools::CancelOperation(const std::string& name) {
  if (!operations_.contains(name))
    return MakeResult(Outcome::REFUSED, "no such operation");
  for (auto& [pool_name, pool] : pools_) {
    if (pool.running_operation == name && pool.rollout && !pool.rollout->error)
      pool.rollout->error = "the operation was aborted";
  }
  return MakeResult(Outcome::DONE);
}

v1::ActionResult Pools::ReadPool(const std::string& name) {
  const Pool* pool = FindPool(name);
  v1::ActionResult result =
      FindRejection(pool).value_or(MakeResult(Outcome::DONE));
  if (pool != nullptr && pool->rollout) {
    result.set_operation(pool->running_operation);
    *result.mutable_operation_start() = ToProto(pool->rollout->request_time);
  }
  if (result.outcome() != Outcome::DONE) return result;
  result.set_definition(FormatDefinition(name));
  *result.mutable_surge() = pool->surge;
  return result;
}

v1::ActionResult Pools::SetSurge(const v1::SetSurge& request) {
  Pool* pool = FindPool(request.pool());
  if (auto rejection = FindRejection(pool)) return *rejection;
  if (pool->autopilot_managed)
    return MakeResult(Outcome::REFUSED, kAutopilotError);
  pool->surge = request.settings();
  return MakeResult(Outcome::DONE);
}

std::vector<std::string> Pools::ListNodeNames(const Pool& pool) const {
  std::vector<std::string> names;
  for (NodeId id : fleet_.NodesInPool(pool.name))
    names.push_back(fleet_.node(id).name);
  std::ranges::sort(names);
  return names;
}

void Pools::AuditDrained(const std::string& node, absl::string_view action) {
  if (!FindNode(fleet_, node)->cordoned || !pods_.ListPodsToDrain(node).empty())
    auditor_.AddViolation(action, " with ", node, " in service");
}

Pools::NodeTemplate Pools::MakeTemplate(const std::string& name) const {
  const NodeId id = *fleet_.FindNode(name);
  NodeTemplate result{fleet_.node(id)};
  // The replacement reports DRA devices as extended resources of equal count.
  result.node.extended_resources = fleet_.CountDevices(result.node);
  for (PodId pod : fleet_.PodsOn(id)) {
    if (cluster_.workloads().pod(pod).kind == PodKind::kIgnored &&
        !fleet_.pod(pod).finished())
      result.daemons.push_back(fleet_.pod(pod));
  }
  std::ranges::sort(result.daemons, {}, &Pod::name);
  // If the node has pod data, its replacement needs a pod to have it too.
  if (result.daemons.empty() && scheduler_.HasPodData(id)) {
    result.daemons.push_back(
        {.ns = "kube-system", .name = "kube-proxy", .mirror = true});
  }
  return result;
}

void Pools::CreateNode(NodeTemplate source, const std::string& version,
                       bool keep_name) {
  const Node& old = source.node;
  const std::string id = cluster_.GenerateId();
  Node node{
      .name = keep_name ? old.name : absl::StrCat(old.hardware.pool, "-", id),
      .uid = id,
      .labels = old.labels,
      .taints = old.taints,
      .hardware = old.hardware,
      .allocatable = old.allocatable,
      .capacity = old.capacity,
      .version = version,
      .boot_id = id,
      .created = cluster_.now(),
      .ready_changed = cluster_.now(),
      .extended_resources = old.extended_resources};
  if (old.down()) {
    node.allocatable.gpus = old.capacity.gpus;
    node.allocatable.tpus = old.capacity.tpus;
  }
  cluster_.Put(node);
  for (Pod& daemon : source.daemons) {
    daemon.uid = cluster_.GenerateId();
    absl::StrAppend(&daemon.name, "-", daemon.uid);
    daemon.node = node.name;
    cluster_.Put(std::move(daemon));
  }
}

void Pools::DeleteNode(const std::string& name) {
  const std::optional<NodeId> id = fleet_.FindNode(name);
  if (!id) return;
  pods_.KillPods(name);
  // Put invalidates the span, so iterate over a copy.
  for (PodId pod : std::vector(std::from_range, fleet_.PodsOn(*id)))
    cluster_.Put(Removal{"Pod", fleet_.pod(pod).ns, fleet_.pod(pod).name});
  hosts_.RemoveHost(name);
  cluster_.Put(Removal{"Node", "", name});
}

v1::ActionResult Pools::UpgradePool(const std::string& name,
                                    const std::string& version,
                                    const std::set<std::string>& listed_nodes) {
  Pool* pool = FindPool(name);
  if (auto rejection = FindRejection(pool)) return *rejection;
  const NodeListSupport support = cluster_.options.node_list_support;
  if (!listed_nodes.empty() && support == NodeListSupport::kRefused)
    return MakeResult(Outcome::REFUSED,
                      "the request has an unknown field: nodes");
  const bool per_node =
      !listed_nodes.empty() && support == NodeListSupport::kHonored;
  pool->version = version;
  pool->rollout = Rollout{.request_time = cluster_.now()};
  std::vector<std::string>& queue = pool->rollout->queue;
  for (const std::string& node : ListNodeNames(*pool)) {
    if (HasVersion(FindNode(fleet_, node)->version, version) ||
        (per_node && !listed_nodes.contains(node)))
      continue;
    if (per_node) AuditDrained(node, "upgraded a list of nodes");
    queue.push_back(node);
  }
  RandomStream& order = cluster_.GetStream(RandomSource::kUpgradeOrder, name);
  for (size_t count = queue.size(); count > 1; --count)
    std::swap(queue[count - 1], queue[order.DrawBelow(count)]);
  std::ranges::stable_sort(queue, std::greater(), [&](const std::string& node) {
    return FindNode(fleet_, node)->hardware.zone;
  });
  auto& delays = cluster_.GetStream(RandomSource::kUpgradeStartDelay, name);
  cluster_.RunAfter(absl::Seconds(5 + delays.DrawBelow(56)),
                    [this, pool] { FillWindow(*pool); });
  return BeginOperation(*pool);
}

void Pools::FillWindow(Pool& pool) {
  Rollout& rollout = *pool.rollout;
  const int width =
      std::max(1, pool.surge.max_surge() + pool.surge.max_unavailable());
  auto& failures = cluster_.GetStream(RandomSource::kFailedUpgrade, pool.name);
  // A round fails either before it begins its steps, or after.
  const bool fails =
      !rollout.error && !rollout.queue.empty() &&
      failures.DrawBernoulli(cluster_.options.faults.failed_upgrade);
  const bool stopped = rollout.error || (fails && failures.DrawBernoulli(0.5));
  if (fails) rollout.error = "a node could not be created";
  while (!stopped && !rollout.queue.empty() && rollout.step_count < width) {
    const Node* node = FindNode(fleet_, rollout.queue.back());
    if (node == nullptr) {
      rollout.queue.pop_back();
      continue;
    }
    if (rollout.step_count > 0 && node->hardware.zone != rollout.zone) break;
    rollout.zone = node->hardware.zone;
    BeginStep(pool);
  }
  if (rollout.step_count == 0) EndOperation(pool, rollout.error);
}

void Pools::BeginStep(Pool& pool) {
  Rollout& rollout = *pool.rollout;
  RandomStream& durations =
      cluster_.GetStream(RandomSource::kUpgradeStepDuration, pool.name);
  const auto duration = FromProto(cluster_.durations().upgrade_round()) *
                        (0.8 + 0.2 * durations.DrawFraction());
  Step step;
  step.earliest_end = cluster_.now() + absl::Ceil(duration, absl::Seconds(1));
  // A multi-host slice is replaced in one step, regardless of `pool.surge`.
  const bool is_slice =
      FindNode(fleet_, rollout.queue.back())->hardware.multi_host_tpu;
  do {
    if (fleet_.FindNode(rollout.queue.back()))
      step.old_nodes.push_back(MakeTemplate(rollout.queue.back()));
    rollout.queue.pop_back();
  } while (is_slice && !rollout.queue.empty());
  step.surge = !is_slice && rollout.surge_count < pool.surge.max_surge();
  ++rollout.step_count;
  rollout.surge_count += step.surge;
  if (step.surge) CreateNode(step.old_nodes[0], pool.version);
  cluster_.RunAfter(absl::Minutes(step.surge ? 1 : 0), [this, &pool, step] {
    for (const NodeTemplate& old : step.old_nodes) {
      cluster_.EditNode(old.node.name, [&](Node& node) {
        auditor_.AttributeToSurge([&] { auditor_.BeginDisruption(node); },
                                  pool.rollout->request_time);
        node.cordoned = true;
      });
    }
    DrainStep(pool, step, cluster_.now() + kDrainTimeout);
  });
}

void Pools::DrainStep(Pool& pool, const Step& step, absl::Time force_time) {
  const auto drain_nodes = [&] {
    for (const NodeTemplate& old : step.old_nodes)
      pods_.DrainNode(old.node.name, cluster_.now() >= force_time);
  };
  auditor_.AttributeToSurge(drain_nodes, pool.rollout->request_time);
  for (const NodeTemplate& old : step.old_nodes) {
    // Pods keep arriving on a node that someone has uncordoned, but GKE's wait
    // for their grace periods is limited too.
    if (cluster_.now() >= force_time + kDrainTimeout) break;
    if (pods_.ListPodsToDrain(old.node.name).empty()) continue;
    return cluster_.RunAfter(absl::Minutes(1), [this, &pool, step, force_time] {
      DrainStep(pool, step, force_time);
    });
  }
  for (const NodeTemplate& old : step.old_nodes) {
    DeleteNode(old.node.name);
    if (step.surge) auditor_.EndDisruption(old.node);
  }
  cluster_.RunAfter(
      std::max(step.earliest_end - cluster_.now(), absl::Minutes(1)),
      [this, &pool, step] { EndStep(pool, step); });
}

void Pools::EndStep(Pool& pool, const Step& step) {
  for (const NodeTemplate& old : step.old_nodes) {
    if (step.surge) continue;
    CreateNode(old, pool.version, /*keep_name=*/true);
    auditor_.EndDisruption(old.node);
  }
  --pool.rollout->step_count;
  pool.rollout->surge_count -= step.surge;
  FillWindow(pool);
}

v1::ActionResult Pools::DeletePool(const v1::DeletePool& request) {
  Pool* pool = FindPool(request.pool());
  const std::string action = "deleted pool " + request.pool();
  if (pool != nullptr && pool->deletion_accepted)
    auditor_.AddViolation(action, " twice");
  if (auto rejection = FindRejection(pool)) return *rejection;
  if (request.definition() != FormatDefinition(pool->name))
    return MakeResult(Outcome::REFUSED,
                      "the pool is not the one that was read");
  if (pool->autopilot_managed)
    return MakeResult(Outcome::REFUSED, kAutopilotError);
  pool->deletion_accepted = true;
  if (!pool->trial_accepted)
    auditor_.AddViolation(action, " with no accepted trial");
  for (const auto& name : ListNodeNames(*pool)) AuditDrained(name, action);
  const absl::Duration delay = FromProto(cluster_.durations().recreate()) / 3;
  cluster_.RunAfter(delay, [this, pool] {
    for (const std::string& name : ListNodeNames(*pool)) {
      pool->deleted_nodes.push_back(MakeTemplate(name));
      DeleteNode(name);
      auditor_.EndDisruption(pool->deleted_nodes.back().node);
    }
    pool->deleted = true;
    EndOperation(*pool);
  });
  return BeginOperation(*pool);
}

v1::ActionResult Pools::CreatePool(const v1::CreatePool& request) {
  Pool* pool = FindPool(request.pool());
  if (auto rejection = FindRejection(pool, /*expect_deleted=*/true))
    return *rejection;
  if (request.definition() != FormatDefinition(pool->name))
    return MakeResult(Outcome::REFUSED, "the definition is not the pool's");
  pool->version = request.version();
  const absl::Duration delay = FromProto(cluster_.durations().recreate()) / 2;
  cluster_.RunAfter(delay, [this, pool, request] {
    if (cluster_.GetStream(RandomSource::kStockOut, pool->name)
            .DrawBernoulli(cluster_.options.faults.stock_out))
      return EndOperation(*pool, "the zone does not have enough resources");
    std::map<std::string, int> counts_by_zone;
    for (NodeTemplate& old : std::exchange(pool->deleted_nodes, {})) {
      if (++counts_by_zone[old.node.hardware.zone] <= request.nodes_per_zone())
        CreateNode(std::move(old), pool->version);
    }
    pool->deleted = false;
    EndOperation(*pool);
  });
  return BeginOperation(*pool);
}

v1::ActionResult Pools::CreateTrial(const v1::TrialPool& request) {
  Pool* original = FindPool(request.pool());
  if (!original || request.definition() != FormatDefinition(request.pool()))
    return MakeResult(Outcome::REFUSED, "the definition is not the pool's");
  if (const Pool* trial = FindPool(request.name()); trial && !trial->deleted)
    return FindRejection(trial).value_or(MakeResult(Outcome::DONE));
  Pool& trial = pools_[request.name()];
  trial = {.name = request.name(), .version = request.version()};
  cluster_.Put(NodePool{.name = trial.name, .version = trial.version});
  cluster_.RunAfter(absl::Minutes(1), [this, original, &trial] {
    original->trial_accepted = true;
    EndOperation(trial);
  });
  return BeginOperation(trial);
}

v1::ActionResult Pools::DeleteTrial(const std::string& name) {
  Pool* trial = FindPool(name);
  if (trial == nullptr || trial->deleted) return MakeResult(Outcome::DONE);
  if (auto rejection = FindRejection(trial)) return *rejection;
  if (!fleet_.NodesInPool(name).empty())
    return MakeResult(Outcome::REFUSED, "the pool has nodes");
  cluster_.RunAfter(absl::Minutes(1), [this, trial] {
    trial->deleted = true;
    cluster_.Put(Removal{"NodePool", "", trial->name});
    EndOperation(*trial);
  });
  return BeginOperation(*trial);
}

}  // namespace hostwave::sim
