#include "runner/workflows/pool_steps.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "base/version.h"
#include "budget/budget_tracker.h"
#include "runner/drain.h"
#include "runner/format.h"
#include "runner/records.h"
#include "runner/unit_queries.h"
#include "workload/host_state.h"

namespace hostwave::run {

PoolSteps::PoolSteps(const Context& context, UnitState& unit, int upgrade_index,
                     UpgradeSession& session)
    : context_(context),
      unit_(unit),
      fleet_(context.fleet()),
      upgrade_index_(upgrade_index),
      state_(unit.record().upgrades(upgrade_index)),
      upgrade_(state_.upgrade()),
      pool_(upgrade_.pool()),
      session_(session) {}

v1::UpgradeProgress& PoolSteps::MutateState(Persist persist) {
  return *context_.units.Mutate(unit_, persist)
              .mutable_upgrades(upgrade_index_);
}

bool PoolSteps::IsOld(NodeId id) const {
  return !HasVersion(fleet_.node(id).version, upgrade_.to_version());
}

std::string PoolSteps::MakeKey(absl::string_view action) const {
  return absl::StrCat(pool_, "/", state_.attempt(), "/", action);
}

std::string PoolSteps::MakeStepKey() const {
  return MakeKey(FormatEnumName(Step::Step_Name(state_.step())));
}

void PoolSteps::EnterStep(Step::Step step) {
  MutateState().set_step(step);
  MutateState().clear_operation();
  unit_.RestartTimeout(context_.now());
  context_.queue.Enqueue(unit_.index);
}

PoolSteps::Result PoolSteps::RunOperation(ActionDispatcher::Fill fill) {
  if (state_.operation().empty()) {
    const v1::ActionResult* result =
        context_.actions.Send(unit_, MakeStepKey(), fill);
    if (result == nullptr) return std::nullopt;
    if (result->outcome() == v1::ActionResult::UNSUPPORTED)
      return FailStep(absl::UnimplementedError(result->message()));
    if (!IsSuccess(*result))
      return FailStep(absl::InvalidArgumentError(result->message()));
    if (result->operation().empty()) return absl::OkStatus();
    MutateState().set_operation(result->operation());
    context_.operations.Track(state_.operation());
  }
  const auto* operation = context_.operations.Find(state_.operation());
  context_.queue.Subscribe(unit_, OperationTopic(state_.operation()));
  if (operation == nullptr) {
    FollowOperation();
  } else if (operation->state() == v1::Operation::FAILED) {
    return FailStep(absl::AbortedError(operation->error()));
  } else if (operation->state() == v1::Operation::SUCCEEDED) {
    return absl::OkStatus();
  }
  return std::nullopt;
}

// An earlier process began the operation, or its response was lost.
void PoolSteps::FollowOperation() {
  const v1::ActionResult* result = context_.actions.Send(
      unit_, MakeKey(absl::StrCat("follow/", state_.operation())),
      [&](v1::Action& action) {
        action.mutable_follow_operation()->set_name(state_.operation());
      });
  // If the operation is unknown, the step recomputes what is left to do.
  if (result != nullptr && !IsSuccess(*result)) EnterStep(state_.step());
}

absl::Status PoolSteps::FailStep(const absl::Status& cause) {
  MutateState().clear_operation();
  MutateState().set_attempt(state_.attempt() + 1);
  return {cause.code(),
          absl::StrCat("pool ", pool_, ": step \"",
                       FormatEnumName(Step::Step_Name(state_.step())),
                       "\" failed: ", cause.message())};
}

void PoolSteps::DeferFailure(const absl::Status& failure) {
  MutateState().mutable_failure()->set_message(std::string(failure.message()));
}

const v1::ActionResult* PoolSteps::ReadPool(const std::string& key) {
  return context_.actions.Send(unit_, key, [&](v1::Action& action) {
    action.mutable_read_pool()->set_name(pool_);
  });
}

bool PoolSteps::SavePool() {
  const v1::ActionResult* result = ReadPool(MakeStepKey());
  if (result == nullptr) return false;
  if (!IsSuccess(*result)) {
    Halt(FailStep(absl::NotFoundError(result->message())));
    return false;
  }
  MutateState().set_definition(result->definition());
  *MutateState().mutable_original() = result->surge();
  MutateState().set_nodes(static_cast<int>(fleet_.NodesInPool(pool_).size()));
  int max_zone_size = 0;
  std::map<std::string, int> zone_sizes;
  const BudgetTracker& budgets = context_.ledger().budgets();
  absl::btree_set<std::string> names;
  for (NodeId id : fleet_.NodesInPool(pool_)) {
    for (const BudgetId budget : budgets.GetNodeBudgets(id))
      names.insert(budgets[budget].name);
    max_zone_size =
        std::max(max_zone_size, ++zone_sizes[fleet_.node(id).hardware.zone]);
  }
  MutateState().set_nodes_per_zone(max_zone_size);
  MutateState().mutable_node_budgets()->Assign(names.begin(), names.end());
  return true;
}

const Reservation* PoolSteps::FindReservationToMaintain() const {
  const auto nodes = fleet_.NodesInPool(pool_);
  if (!context_.policy().maintain_unused_hosts() || nodes.empty() ||
      state_.round_count() > 0) {
    return nullptr;
  }
  const Reservation* reservation = fleet_.ReservationOf(fleet_.node(nodes[0]));
  return reservation != nullptr && reservation->unused_hosts_pending > 0
             ? reservation
             : nullptr;
}

void PoolSteps::EnterFirstChange(Step::Step change) {
  EnterStep(FindReservationToMaintain() != nullptr ? Step::MAINTAIN_UNUSED_HOSTS
                                                   : change);
}

void PoolSteps::MaintainUnusedHosts(Step::Step next) {
  const Reservation* reservation = FindReservationToMaintain();
  Result result = absl::OkStatus();
  if (reservation != nullptr &&
      !(context_.run.is_aborting && state_.operation().empty())) {
    result = RunOperation([&](v1::Action& action) {
      *action.mutable_maintain_unused_hosts() =
          MakeReservationRef(*reservation);
    });
  }
  if (!result) return;
  if (!result->ok()) return Halt(*result);
  EnterStep(context_.run.is_aborting ? Step::READ : next);
}

bool PoolSteps::AreDrained(absl::Span<const NodeId> nodes) const {
  return std::ranges::all_of(
      nodes, [&](NodeId id) { return IsDrained(context_, id); });
}

bool PoolSteps::EnsureDrained(absl::Span<const NodeId> nodes) {
  if (AreDrained(nodes)) return true;
  if (context_.actions.HasInFlight(unit_)) return false;
  AddNewNodes(context_, unit_);
  EnterPhase(context_, unit_, v1::Unit::CORDONING);
  return false;
}

// Why the pool is not yet as expected; absent if it is. An operation can
// succeed and leave old nodes.
std::optional<std::string> PoolSteps::DescribeUnconfirmed(
    bool allow_old_nodes) const {
  std::optional<v1::NodeProgress> common_devices;
  for (const v1::NodeProgress& baseline : unit_.record().nodes()) {
    if (baseline.pool() != pool_) continue;
    if (!common_devices) common_devices = baseline;
    IntersectDevices(baseline, *common_devices);
  }
  if (!common_devices) common_devices.emplace();
  const auto nodes = fleet_.NodesInPool(pool_);
  std::string description;
  for (NodeId id : nodes) {
    const Node& node = fleet_.node(id);
    if (allow_old_nodes && (IsOld(id) || node.maintenance_active)) continue;
    const std::string cause =
        IsOld(id) ? absl::StrCat("has version ", node.version)
                  : DescribeUnusability(fleet_, node, *common_devices);
    if (!cause.empty())
      description = std::max(description, absl::StrCat(node.name, " ", cause));
  }
  const NodePool* pool = fleet_.FindPool(pool_);
  // After a cancelled round, a missing node may be a stock-out, and another
  // round would lose another VM.
  const bool may_shrink =
      upgrade_.method() != v1::Upgrade::RECREATE && pool != nullptr &&
      pool->autoscaling &&
      (!state_.round().cancelled() ||
       upgrade_.method() == v1::Upgrade::PER_NODE ||
       std::ranges::count_if(nodes, [&](NodeId id) { return !IsOld(id); }) >
           state_.nodes() - state_.round().old_node_count());
  if (description.empty() && std::ssize(nodes) < state_.nodes() &&
      !may_shrink) {
    return absl::StrCat("it has ", nodes.size(), " of its ",
                        FormatCount(state_.nodes(), "node"));
  }
  return description.empty() ? std::nullopt : std::optional(description);
}

PoolSteps::Result PoolSteps::ConfirmPool(bool allow_old_nodes) {
  const std::optional<std::string> cause = DescribeUnconfirmed(allow_old_nodes);
  if (!cause || context_.run.is_aborting) return absl::OkStatus();
  context_.queue.Subscribe(unit_, PoolTopic(pool_));
  if (!HasTimedOut(context_, unit_, context_.drain_timeout()))
    return std::nullopt;
  const absl::string_view error = session_.last_operation_status.message();
  return FailStep(absl::DeadlineExceededError(absl::StrCat(
      *cause, error.empty() ? "" : "; its last operation: ", error)));
}

}  // namespace hostwave::run
