#include "hostwave/simulator.h"

#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/times.h"
#include "hostwave/run.h"
#include "simulator/auditor.h"
#include "simulator/hosts.h"
#include "simulator/pods.h"
#include "simulator/pools.h"
#include "simulator/scheduler.h"
#include "simulator/simulated_cluster.h"

namespace hostwave {
namespace {

using sim::Outcome;
using sim::RandomSource;
using sim::RandomStream;

absl::Status AddAssumedEvents(const v1::Plan& plan, Fleet& fleet) {
  for (const v1::Task& task : plan.tasks()) {
    for (const std::string& name : task.assumed_nodes()) {
      const std::optional<NodeId> id = fleet.FindNode(name);
      if (!id || fleet.node(*id).pending()) continue;
      Node node = fleet.node(*id);
      node.maintenance.emplace();
      HOSTWAVE_RETURN_IF_ERROR(fleet.Apply(Removal{"Instance", "", name}));
      HOSTWAVE_RETURN_IF_ERROR(fleet.Apply(std::move(node)));
    }
  }
  return absl::OkStatus();
}

}  // namespace

struct Simulator::State {
  State(Fleet fleet, Rules rules, const SimulatorOptions& options,
        const v1::Plan& plan)
      : cluster(std::move(fleet), std::move(rules), options,
                FromProto(plan.request().now())),
        auditor(cluster, plan) {
    ScheduleFaults();
  }

  v1::ActionResult DispatchAction(const v1::Action& action);
  v1::ActionResult ApplyOnce(const v1::Action& action);
  void ScheduleFaults();

  sim::SimulatedCluster cluster;
  sim::Auditor auditor;
  sim::Scheduler scheduler{cluster};
  sim::Pods pods{cluster, scheduler, auditor};
  sim::Hosts hosts{cluster, pods, auditor};
  sim::Pools pools{cluster, scheduler, pods, hosts, auditor};
  absl::flat_hash_map<std::string, v1::ActionResult> results;  // Of ApplyOnce.
  bool resync = true;
};

// Schedules the next draw of the hourly faults, in 30 to 90 minutes.
void Simulator::State::ScheduleFaults() {
  const Faults& faults = cluster.options.faults;
  if (faults.outside_drain + faults.scaling + faults.cancelled_event <= 0)
    return;
  RandomStream& delays = cluster.GetStream(RandomSource::kFaultInterval);
  cluster.RunAfter(absl::Minutes(30 + delays.DrawBelow(61)), [this, &faults] {
    const Fleet& fleet = cluster.fleet();
    const std::vector<NodeId> nodes = fleet.SortedByName(fleet.nodes());
    const auto draw_node = [&](RandomStream& stream) {
      return fleet.node(nodes[stream.DrawBelow(nodes.size())]).name;
    };
    RandomStream& drains = cluster.GetStream(RandomSource::kOutsideDrain);
    if (!nodes.empty() && drains.DrawBernoulli(faults.outside_drain)) {
      const std::string node = draw_node(drains);
      hosts.DrainExternally(node, absl::Minutes(10 + drains.DrawBelow(170)));
    }
    RandomStream& cancels = cluster.GetStream(RandomSource::kCancelledEvent);
    if (!nodes.empty() && cancels.DrawBernoulli(faults.cancelled_event))
      hosts.CancelMaintenance(draw_node(cancels));
    RandomStream& scaling = cluster.GetStream(RandomSource::kScaling);
    if (std::vector<PodId> all = fleet.pods();
        !all.empty() && scaling.DrawBernoulli(faults.scaling)) {
      SortPods(fleet, all);
      const PodId pod = all[scaling.DrawBelow(all.size())];
      const int sign = scaling.DrawBernoulli(0.5) ? 1 : -1;
      auditor.AttributeToExternalCause([&] { pods.ScaleWorkload(pod, sign); },
                                       cluster.now());
    }
    ScheduleFaults();
  });
}

v1::ActionResult Simulator::State::DispatchAction(const v1::Action& action) {
  const std::string run = action.run().empty() ? "unnamed" : action.run();
  switch (action.kind_case()) {
    case v1::Action::kCordon:
      return hosts.CordonNode(action.cordon().name(), run);
    case v1::Action::kRelease:
      hosts.ReleaseNode(action.release().name(), run);
      break;
    case v1::Action::kMarkWaiting:
      cluster.EditNode(action.mark_waiting().name(),
                       [&](Node& node) { node.awaited_by = run; });
      break;
    case v1::Action::kEvict:
      return pods.EvictPod(action.evict());
    case v1::Action::kDeletePod:
      return pods.DeletePod(action.delete_pod());
    case v1::Action::kSuspend:
      pods.SuspendJob(action.suspend(), run);
      break;
    case v1::Action::kResume:
      pods.ResumeJob(action.resume(), run);
      break;
    case v1::Action::kStartMaintenance:
      return hosts.TriggerMaintenance(action.start_maintenance());
    case v1::Action::kWithdrawMaintenance:
      hosts.WithdrawMaintenance(action.withdraw_maintenance().name());
      break;
    case v1::Action::kReadPool:
      return pools.ReadPool(action.read_pool().name());
    case v1::Action::kSetSurge:
      return pools.SetSurge(action.set_surge());
    case v1::Action::kUpgradePool:
      return pools.UpgradePool(action.upgrade_pool().pool(),
                               action.upgrade_pool().version());
    case v1::Action::kUpgradeNodes:
      return pools.UpgradePool(
          action.upgrade_nodes().pool(), action.upgrade_nodes().version(),
          {std::from_range, action.upgrade_nodes().nodes()});
    case v1::Action::kDeletePool:
      return pools.DeletePool(action.delete_pool());
    case v1::Action::kCreatePool:
      return pools.CreatePool(action.create_pool());
    case v1::Action::kMaintainUnusedHosts:
      break;
    case v1::Action::kFollowOperation:
      return pools.FollowOperation(action.follow_operation().name());
    case v1::Action::kCancelOperation:
      return pools.CancelOperation(action.cancel_operation().name());
    case v1::Action::kCreateTrialPool:
      return pools.CreateTrial(action.create_trial_pool());
    case v1::Action::kDeleteTrialPool:
      return pools.DeleteTrial(action.delete_trial_pool().name());
    case v1::Action::KIND_NOT_SET:
      return sim::MakeResult(Outcome::UNSUPPORTED);
  }
  return sim::MakeResult(Outcome::DONE);
}

// Deduplicates, by run and id, the actions that are not idempotent.
v1::ActionResult Simulator::State::ApplyOnce(const v1::Action& action) {
  if (action.id().empty() ||
      !(IsIrreversible(action) || action.has_create_pool()))
    return DispatchAction(action);
  const std::string key = absl::StrCat(action.run(), " ", action.id());
  if (const auto earlier = results.find(key); earlier != results.end()) {
    if (!earlier->second.operation().empty())
      pools.FollowOperation(earlier->second.operation());
    return earlier->second;
  }
  const v1::ActionResult result = DispatchAction(action);
  if (result.outcome() == Outcome::DONE ||
      result.outcome() == Outcome::ACCEPTED)
    results[key] = result;
  return result;
}

absl::StatusOr<std::unique_ptr<Simulator>> Simulator::Create(
    Fleet fleet, const v1::Plan& plan, const SimulatorOptions& options) {
  HOSTWAVE_ASSIGN_OR_RETURN(Rules rules,
                            AddContext("plan", Rules::CompileForPlan(plan)));
  HOSTWAVE_RETURN_IF_ERROR(AddAssumedEvents(plan, fleet));
  return std::unique_ptr<Simulator>(new Simulator(std::make_unique<State>(
      std::move(fleet), std::move(rules), options, plan)));
}

Simulator::Simulator(std::unique_ptr<State> state) : state_(std::move(state)) {}
Simulator::~Simulator() = default;

absl::StatusOr<Observation> Simulator::Observe(absl::Time until) {
  sim::SimulatedCluster& cluster = state_->cluster;
  for (bool advanced = true;;) {
    state_->scheduler.SchedulePods();
    state_->auditor.TakeSample();
    if (!advanced || state_->resync || cluster.has_pending_changes()) break;
    advanced = cluster.AdvanceClock(until);
    if (!advanced && until == absl::InfiniteFuture()) {
      return absl::FailedPreconditionError(
          "the simulated cluster has no scheduled event, and `until` is "
          "infinite");
    }
  }
  return cluster.TakeObservation(std::exchange(state_->resync, false));
}

v1::ActionResult Simulator::Apply(const v1::Action& action) {
  sim::SimulatedCluster& cluster = state_->cluster;
  const std::string kind = absl::StrCat(action.kind_case());
  RandomStream& requests = cluster.GetStream(RandomSource::kLostRequest, kind);
  if (requests.DrawBernoulli(cluster.options.faults.lost_request)) {
    return sim::MakeResult(
        requests.DrawBernoulli(0.5) ? Outcome::UNKNOWN : Outcome::RETRY,
        "the request was lost");
  }
  const v1::ActionResult result = state_->ApplyOnce(action);
  RandomStream& replies = cluster.GetStream(RandomSource::kLostReply, kind);
  return replies.DrawBernoulli(cluster.options.faults.lost_reply)
             ? sim::MakeResult(Outcome::UNKNOWN, "the reply was lost")
             : result;
}

void Simulator::Resync() { state_->resync = true; }

absl::Status Simulator::Inject(Change change) {
  HOSTWAVE_RETURN_IF_ERROR(Fleet().Apply(change));
  sim::SimulatedCluster& cluster = state_->cluster;
  const auto put_change = [&] {
    state_->auditor.AttributeToExternalCause([&] { cluster.Put(change); },
                                             now());
  };
  const sim::Overloaded visitor = {
      [&](const Pod& pod) {
        if (pod.node.empty()) {
          state_->scheduler.SubmitPod({.pod = pod});
        } else {
          put_change();
        }
        cluster.RecountPdbs(
            cluster.workloads().pod(*cluster.FindPod(pod)).pdbs);
      },
      [&](const Node& node) {
        put_change();
        state_->hosts.ScheduleMaintenance(node.name);
      },
      [&](const Removal& removal) {
        const auto pod = fleet().FindPod(removal.ns, removal.name);
        if (removal.kind != "Pod" || !pod) return put_change();
        state_->auditor.AttributeRemoval(*pod, [&] { cluster.Put(change); });
      },
      [&](const auto&) { put_change(); }};
  std::visit(visitor, change);
  return absl::OkStatus();
}

void Simulator::Heal() {
  state_->cluster.options.faults = {};
  state_->hosts.RecoverDeadHosts();
  state_->auditor.AttributeToExternalCause([&] { state_->pods.UndoScaling(); },
                                           now());
}

void Simulator::RevisePlan(const v1::Plan& plan) {
  state_->auditor.RevisePlan(plan);
}

absl::Time Simulator::now() const { return state_->cluster.now(); }
const Fleet& Simulator::fleet() const { return state_->cluster.fleet(); }

v1::Audit Simulator::Audit() const {
  state_->auditor.TakeSample();
  return state_->auditor.BuildAudit();
}

}  // namespace hostwave
