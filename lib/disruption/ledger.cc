#include "hostwave/ledger.h"

#include <algorithm>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "base/times.h"
#include "disruption/live_ledger.h"
#include "disruption/refusals.h"
#include "policy/calendar.h"
#include "policy/policy_check.h"
#include "workload/gang_grouping.h"
#include "workload/hardware_units.h"

namespace hostwave {
namespace {

// Why the calendar or an awaited pod forbids an outage of `nodes` at `now`.
// Neither does once Google is about to start the maintenance itself.
std::optional<v1::Refusal> FindTimingBlocker(const BudgetTracker& tracker,
                                             const Calendar& calendar,
                                             absl::Span<const NodeId> nodes,
                                             absl::Time now) {
  const Fleet& fleet = tracker.fleet();
  const v1::Durations& durations = tracker.rules().policy().durations();
  absl::Duration maintenance_time;
  absl::Duration max_grace_period;
  absl::Time forced_start = absl::InfiniteFuture();
  std::vector<PodId> awaited_pods;
  for (const NodeId id : nodes) {
    const Node& node = fleet.node(id);
    if (node.maintenance_active) return std::nullopt;
    maintenance_time =
        std::max(maintenance_time, tracker.rules().GetMaintenanceTime(node));
    if (node.pending())
      forced_start = std::min(forced_start, node.maintenance->start);
    for (const PodId pod_id : fleet.PodsOn(id)) {
      const PodClassification& pod = tracker.workloads().pod(pod_id);
      if (!pod.live()) continue;
      max_grace_period = std::max(max_grace_period, pod.grace_period);
      if (pod.awaited) awaited_pods.push_back(pod_id);
    }
  }
  const absl::Duration lead_time =
      max_grace_period + FromProto(durations.margin());
  if (now >= forced_start - lead_time) return std::nullopt;
  const absl::Duration duration =
      maintenance_time + lead_time + FromProto(durations.warm_up());
  const absl::Time last_safe_start =
      std::min(forced_start - lead_time, calendar.deadline() - duration);
  if (!awaited_pods.empty() && now < last_safe_start) {
    SortPods(fleet, awaited_pods);
    return CreateRefusal(
        fleet, nodes, v1::JOB_RUNNING,
        absl::StrCat("pod ", QualifyName(fleet.pod(awaited_pods[0])),
                     " is awaited, by when_idle or by its annotation"),
        last_safe_start == absl::InfiniteFuture()
            ? "wait until it ends"
            : absl::StrCat("wait until it ends, or until ",
                           FormatTimestamp(last_safe_start)),
        false);
  }
  const std::optional<absl::Time> start =
      calendar.FindNextFit(std::max(now, calendar.start()), duration);
  if (start == now) return std::nullopt;
  return CreateRefusal(
      fleet, nodes, start ? v1::OUTSIDE_WINDOW : v1::NO_WINDOW,
      absl::StrCat("an outage of ", FormatShortDuration(duration), " from ",
                   FormatTimestamp(now),
                   " does not fit the policy's start, windows and "
                   "blackouts"),
      start ? absl::StrCat("wait until ", FormatTimestamp(*start))
            : absl::StrCat("open a window of at least ",
                           FormatShortDuration(duration)),
      /*permanent=*/!start);
}

}  // namespace

struct Ledger::State {
  using Hold = std::vector<std::pair<NodeId, std::string>>;  // Ids and names.

  State(Fleet fleet, Rules rules, Calendar calendar)
      : live(std::move(fleet), std::move(rules)),
        calendar(std::move(calendar)) {
    live.WidenDefaultBudgets();
  }

  absl::StatusOr<std::vector<NodeId>> ExpandToUnits(
      absl::Span<const std::string> names) const {
    std::vector<NodeId> ids;
    for (const std::string& name : names) {
      const std::optional<NodeId> node = live.fleet().FindNode(name);
      if (!node) return absl::NotFoundError(absl::StrCat("no node ", name));
      ids.push_back(*node);
    }
    std::vector<NodeId> nodes;
    for (const auto& unit :
         FindHardwareUnits(live.fleet(), live.rules(), ids)) {
      nodes.append_range(unit);
    }
    SortByName(live.fleet(), nodes);
    return nodes;
  }

  std::optional<v1::Refusal> FindBlocker(const std::vector<NodeId>& nodes,
                                         absl::Time now) const {
    const Fleet& fleet = live.fleet();
    for (const NodeId node : nodes) {
      if (live.held(node)) {
        return CreateRefusal(
            fleet, nodes, v1::ALREADY_HELD,
            absl::StrCat(FormatNodes(fleet, {node}), " is held"),
            "release it first", false);
      }
      if (live.rules().IsSkipped(fleet.node(node))) {
        return CreateRefusal(
            fleet, nodes, v1::SKIPPED_MEMBER,
            absl::StrCat("the policy skips ", FormatNodes(fleet, {node})),
            "stop skipping it");
      }
    }
    return FindTimingBlocker(live.budgets(), calendar, nodes, now);
  }

  v1::Admission Check(const std::vector<NodeId>& nodes, absl::Time now) {
    v1::Admission admission = live.Check(nodes);
    if (std::optional<v1::Refusal> blocker = FindBlocker(nodes, now)) {
      admission.set_admitted(false);
      admission.clear_moves();
      *admission.mutable_refusal() = *std::move(blocker);
    }
    return admission;
  }

  std::mutex mutex;
  LiveLedger live;
  Calendar calendar;
  // The hardware unit of each held node, as it was admitted: by the time of its
  // release the node may have left the fleet, or its unit may have changed.
  absl::flat_hash_map<std::string, std::shared_ptr<Hold>> holds;
};

absl::StatusOr<Ledger> Ledger::Create(Fleet fleet, const v1::Policy& policy,
                                      absl::Time now) {
  HOSTWAVE_ASSIGN_OR_RETURN(Rules rules,
                            AddContext("policy", Rules::Compile(policy)));
  if (!fleet.nodes().empty())
    HOSTWAVE_RETURN_IF_ERROR(CheckPolicyAgainstFleet(fleet, rules));
  // With no `start`, a caller may query any time.
  HOSTWAVE_ASSIGN_OR_RETURN(Calendar calendar, Calendar::Compile(policy, now));
  if (policy.start().empty()) calendar.ClearStart();
  return Ledger(std::make_unique<State>(std::move(fleet), std::move(rules),
                                        std::move(calendar)));
}

Ledger::Ledger(std::unique_ptr<State> state) : state_(std::move(state)) {}
Ledger::Ledger(Ledger&&) noexcept = default;
Ledger& Ledger::operator=(Ledger&&) noexcept = default;
Ledger::~Ledger() = default;

absl::Status Ledger::Apply(Change change) {
  const std::lock_guard lock(state_->mutex);
  return state_->live.Apply(std::move(change));
}

absl::StatusOr<v1::Admission> Ledger::Check(absl::Span<const std::string> nodes,
                                            absl::Time now) {
  const std::lock_guard lock(state_->mutex);
  HOSTWAVE_ASSIGN_OR_RETURN(const auto unit, state_->ExpandToUnits(nodes));
  return state_->Check(unit, now);
}

absl::StatusOr<v1::Admission> Ledger::TryAdmit(
    absl::Span<const std::string> nodes, absl::Time now) {
  const std::lock_guard lock(state_->mutex);
  LiveLedger& live = state_->live;
  HOSTWAVE_ASSIGN_OR_RETURN(const auto ids, state_->ExpandToUnits(nodes));
  v1::Admission admission = state_->Check(ids, now);
  if (!admission.admitted()) return admission;
  live.Hold(ids);
  for (const auto& unit : FindHardwareUnits(live.fleet(), live.rules(), ids)) {
    const auto hold = std::make_shared<State::Hold>();
    for (const NodeId node : unit) {
      hold->emplace_back(node, live.fleet().node(node).name);
      state_->holds[hold->back().second] = hold;
    }
  }
  return admission;
}

absl::Status Ledger::Release(absl::Span<const std::string> nodes) {
  const std::lock_guard lock(state_->mutex);
  auto& holds = state_->holds;
  for (const std::string& name : nodes) {
    if (holds.contains(name)) continue;
    HOSTWAVE_RETURN_IF_ERROR(state_->ExpandToUnits({name}).status());
  }
  for (const std::string& name : nodes) {
    const auto hold = holds.find(name);
    if (hold == holds.end()) continue;
    const auto unit = hold->second;  // Outlives its entries in `holds`.
    for (const auto& [node, member_name] : *unit) {
      state_->live.Release({node});
      holds.erase(member_name);
    }
  }
  return absl::OkStatus();
}

std::vector<v1::Budget> Ledger::Budgets() const {
  const std::lock_guard lock(state_->mutex);
  return state_->live.DescribeBudgets();
}

}  // namespace hostwave
