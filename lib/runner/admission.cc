#include "runner/admission.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "disruption/node_rules.h"
#include "runner/records.h"
#include "runner/splitting.h"
#include "workload/host_state.h"

namespace hostwave::run {
namespace {

// A replica that is already broken costs a budget nothing, but the eviction API
// still protects each of its Ready pods. Returns the greatest such pod name.
std::optional<std::string> FindUnevictablePod(
    const Context& context, const std::vector<NodeId>& nodes) {
  const Fleet& fleet = context.fleet();
  const Workloads& workloads = context.workloads();
  std::optional<std::string> name;
  for (NodeId node : nodes) {
    if (fleet.node(node).maintenance_active) continue;
    for (PodId id : fleet.PodsOn(node)) {
      const PodClassification& pod = workloads.pod(id);
      if (pod.workload != kNone && !workloads.workload(pod.workload).suspend &&
          !pod.awaits_handshake &&
          workloads.PredictEviction(id) == Eviction::kBudgetExhausted &&
          !context.ledger().rules().IsOverridden(workloads.pdb(pod.pdbs[0]))) {
        name = std::max(name.value_or(""), QualifyName(fleet.pod(id)));
      }
    }
  }
  return name;
}

}  // namespace

void Admission::Reconcile(UnitState& unit) {
  const std::optional<std::string> budget = queue_.GetEntry(unit).budget;
  if (checks_.CheckReady(unit)) queue_.AddCandidate(unit.index);
  queue_.AddNextCandidate(budget, unit.index);
}

void Admission::AdmitCandidates() {
  for (const std::string& budget : context_.ledger().TakeRecoveredBudgets())
    queue_.OnBudgetRecovered(budget);
  visited_gangs_.clear();
  TryCandidates();
  if (!queue_.are_all_rejected_deferred()) return;
  queue_.EndDeferrals();
  TryCandidates();
}

void Admission::OnStall() {
  is_stalled_ = true;
  rebalance_.ResetSearchLimit();
  queue_.EndDeferrals();
  queue_.AddRejectedCandidates();
}

void Admission::TryCandidates() {
  if (queue_.has_candidates()) holds_.RefreshSizeChanges();
  while (queue_.has_candidates()) {
    UnitState& unit = context_.units[queue_.PopCandidate()];
    if (!unit.is_waiting()) continue;
    const std::optional<std::string> budget = queue_.GetEntry(unit).budget;
    // Checked again, since its window may have closed while it was queued.
    if (checks_.CheckReady(unit) && !checks_.TryDefer(unit)) {
      if (queue_.GetEntry(unit).start.is_forced) {
        queue_.CancelReservations();
      } else {
        queue_.ReserveForcedStarts(context_.now() + unit.schedule.duration);
      }
      unit.in_service() ? TryRound(unit) : TryOutage(unit);
      if (unit.is_waiting()) queue_.TrackForcedStart(unit);
    }
    queue_.ContinueScan(budget, unit);
  }
}

void Admission::TryOutage(UnitState& unit) {
  const Fleet& fleet = context_.fleet();
  LiveLedger& ledger = context_.ledger();
  const bool is_forced = queue_.GetEntry(unit).start.is_forced;
  std::vector<NodeId> nodes = ListNodes(fleet, unit);
  v1::Admission single = ledger.Check(nodes);
  // Pods are concentrated on these nodes, and waiting will not spread them.
  if (single.refusal().permanent() || (!single.admitted() && is_stalled_))
    single = ledger.Check(nodes, LiveLedger::MoveScope::kAny);
  BudgetUsages usages = ledger.ComputeUsage(nodes);
  const v1::Refusal& refusal = single.refusal();
  if (!refusal.budget().empty()) {
    // Google takes these nodes regardless of the budgets. The drain is still
    // rate-limited by them, and stops as many pods gracefully as it can.
    if (!single.admitted() && is_forced && FitsNodeLimits(context_, nodes))
      return StartUnit(unit, single, std::move(usages));
    if ((is_stalled_ || refusal.permanent()) && holds_.IsIdle() &&
        (TrySplitUnit(context_, unit) || TryRebalance(unit)))
      return;
  }
  if (!single.admitted())
    return queue_.Refuse(unit, refusal.message(), refusal.budget(), usages);
  if (const auto pod = FindUnevictablePod(context_, nodes))
    return queue_.Refuse(unit, absl::StrCat("the PDB of pod ", *pod,
                                            " allows no disruption now"));
  if (YieldBudget(unit, usages)) return;
  const std::vector<int> peers = FindGangPeers(unit);
  for (int index : peers)
    nodes.append_range(ListNodes(fleet, context_.units[index]));
  const v1::Admission joint =
      peers.empty() ? v1::Admission() : ledger.Check(nodes);
  // Google does not wait for moves.
  if (!joint.admitted() || (is_forced && !joint.moves().empty()))
    return StartUnit(unit, single, std::move(usages));
  StartUnit(unit, joint, std::move(usages));
  for (int index : peers) {
    UnitState& peer = context_.units[index];
    const std::optional<std::string> budget = queue_.GetEntry(peer).budget;
    StartUnit(peer, joint, ledger.ComputeUsage(ListNodes(fleet, peer)));
    queue_.AddNextCandidate(budget, index);
  }
}

// A narrower round is better than none, once no unit in flight can return the
// budget and the pods that are starting have had time to become Ready.
bool Admission::MayNarrowRound(const UnitState& unit,
                               const LiveLedger::BudgetUsage* exceeded) {
  if (exceeded == nullptr || holds_.GetInFlightDemand(exceeded->budget) > 0) {
    narrow_times_.erase(unit.index);
    return false;
  }
  const BudgetTracker& budgets = context_.ledger().budgets();
  const absl::Time recovery_time =
      context_.now() + GetRecoveryTime(context_.policy());
  absl::Time& narrow_time =
      narrow_times_.try_emplace(unit.index, recovery_time).first->second;
  if (exceeded->allowance >= budgets.GetLimit(*budgets.Find(exceeded->budget)))
    narrow_time = context_.now();
  context_.queue.EnqueueAt(unit, narrow_time);
  return context_.now() >= narrow_time;
}

void Admission::TryRound(UnitState& unit) {
  const v1::Upgrade& upgrade = unit.record().upgrades(0).upgrade();
  int width = GetSurgeWidth(upgrade);
  BudgetUsages usages = ComputeRoundUsage(context_, unit, width);
  const bool may_narrow = MayNarrowRound(unit, FindExceeded(usages));
  while (const LiveLedger::BudgetUsage* exceeded = FindExceeded(usages)) {
    if (may_narrow && !upgrade.keeps_settings() && width > 1 &&
        exceeded->allowance > 0 &&
        holds_.GetInFlightDemand(exceeded->budget) == 0) {
      width = std::clamp(width * exceeded->allowance / exceeded->demand, 1,
                         width - 1);
      usages = ComputeRoundUsage(context_, unit, width);
      continue;
    }
    if (width == 1 && may_narrow && TryRebalance(unit)) return;
    return queue_.Refuse(
        unit,
        absl::StrCat("a surge of ", FormatCount(width, "node"), " may take ",
                     exceeded->demand, " from ", exceeded->budget,
                     ", which allows ", std::max(exceeded->allowance, 0)),
        exceeded->budget, usages);
  }
  if (YieldBudget(unit, usages)) return;
  narrow_times_.erase(unit.index);
  context_.units.Mutate(unit).mutable_upgrades(0)->mutable_round()->set_width(
      width);
  StartUnit(unit, {}, std::move(usages));
}

bool Admission::TryRebalance(UnitState& unit) {
  if (!holds_.IsIdle() || !rebalance_.PlanAttempt(unit)) return false;
  StartUnit(unit, {}, {});
  return true;
}

// A budget that an earlier unit waits for, and will have enough of when the
// units in flight end, unless `unit` uses it.
std::optional<std::string> Admission::FindBudgetOfEarlierUnit(
    const UnitState& unit, const BudgetUsages& usages) {
  for (const LiveLedger::BudgetUsage& usage : usages) {
    const std::optional<int> first = queue_.GetFirstWaiter(usage.budget);
    if (usage.demand <= 0 || !first || *first >= unit.index) continue;
    const int required = queue_.GetEntry(context_.units[*first]).demand;
    const int in_flight = holds_.GetInFlightDemand(usage.budget);
    if (in_flight > 0 && usage.allowance + in_flight >= required &&
        usage.allowance - usage.demand < required) {
      return usage.budget;
    }
  }
  return std::nullopt;
}

// A budget that `unit` would still hold when an urgent unit needs it. A unit
// may start before its planned start, but not if that delays an urgent one.
std::optional<std::string> Admission::FindBudgetOfUrgentUnit(
    const UnitState& unit, const BudgetUsages& usages) {
  const absl::Time planned_start = FromProto(unit.record().planned_start());
  if (context_.now() >= planned_start) return std::nullopt;
  for (const auto& [start, index] : queue_.urgent()) {
    // Of two urgent units, the earlier has priority.
    if (index == unit.index || start >= context_.now() + unit.schedule.duration)
      break;
    const auto nodes = ListNodes(context_.fleet(), context_.units[index]);
    for (const auto& other : context_.ledger().ComputeUsage(nodes)) {
      const auto own = std::ranges::find(usages, other.budget,
                                         &LiveLedger::BudgetUsage::budget);
      if (own == usages.end() || own->demand + other.demand <= own->allowance)
        continue;
      context_.queue.EnqueueAt(unit, planned_start);
      return other.budget;
    }
  }
  return std::nullopt;
}

bool Admission::YieldBudget(UnitState& unit, const BudgetUsages& usages) {
  if (queue_.GetEntry(unit).start.is_forced) return false;
  std::optional<std::string> budget = FindBudgetOfEarlierUnit(unit, usages);
  if (!budget) budget = FindBudgetOfUrgentUnit(unit, usages);
  if (!budget) return false;
  queue_.Refuse(unit, *budget + " is reserved for an earlier unit", *budget,
                usages);
  return true;
}

// The sorted indexes of the other units that have passed their checks, and are
// connected to `unit` by training gangs.
std::vector<int> Admission::FindGangPeers(const UnitState& unit) {
  const Fleet& fleet = context_.fleet();
  const Workloads& workloads = context_.workloads();
  std::vector<int> found = {unit.index};
  absl::flat_hash_set<int> visited = {unit.index};
  const auto add_units_of = [&](const Gang& gang) {
    for (PodId pod : gang.pods) {
      for (const UnitState* peer :
           context_.units.FindByNode(fleet.pod(pod).node)) {
        const AdmissionState state = queue_.GetEntry(*peer).state;
        if ((state == AdmissionState::kReady ||
             state == AdmissionState::kRefused) &&
            !peer->in_service() && visited.insert(peer->index).second) {
          found.push_back(peer->index);
        }
      }
    }
  };
  for (size_t next = 0; next < found.size(); ++next) {
    for (PodId pod :
         ViewPods(fleet, ListNodes(fleet, context_.units[found[next]]))) {
      const GangId gang = workloads.pod(pod).gang;
      if (gang != kNone && !workloads.gang(gang).serving &&
          visited_gangs_.insert(gang).second)
        add_units_of(workloads.gang(gang));
    }
  }
  found.erase(found.begin());
  std::ranges::sort(found);
  return found;
}

void Admission::StartUnit(UnitState& unit, const v1::Admission& admission,
                          BudgetUsages usages) {
  const Fleet& fleet = context_.fleet();
  is_stalled_ = false;
  rebalance_.ResetSearchLimit();
  v1::Unit& record = context_.units.Mutate(unit);
  record.clear_message();
  *record.mutable_start() = ToProto(context_.now());
  for (const v1::Move& move : admission.moves()) record.add_moves(move.pod());
  for (const auto& [index, baseline, id, node] : ListUnitNodes(fleet, unit)) {
    if (node.pending() && !HasMaintenanceBegun(fleet, node, baseline))
      RecordBaseline(fleet, node, *record.mutable_nodes(index));
  }
  const bool is_round = unit.in_service() && !unit.is_rebalancing();
  EnterPhase(context_, unit,
             is_round ? v1::Unit::PREPARING : v1::Unit::CORDONING);
  holds_.OnAdmitted(unit, std::move(usages));
}

}  // namespace hostwave::run
