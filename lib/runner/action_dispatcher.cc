#include "runner/action_dispatcher.h"

#include <algorithm>

#include "runner/format.h"

namespace hostwave::run {
namespace {

// Short at first, since a PDB's status often lags by only a moment.
absl::Duration ComputeBackoff(const PendingAction& pending) {
  const absl::Duration exponential =
      absl::Milliseconds(50) * (1 << std::min(pending.try_count - 1, 10));
  return std::max(std::min(exponential, absl::Seconds(30)),
                  absl::Seconds(pending.result.retry_after_seconds()));
}

}  // namespace

bool ActionDispatcher::IsDue(const UnitState& unit,
                             const PendingAction& pending) {
  if (pending.is_in_flight || pending.has_final_result()) return false;
  queue_.EnqueueAt(unit, pending.retry_time);
  return pending.retry_time <= cluster_.now();
}

const v1::ActionResult* ActionDispatcher::Dispatch(
    const UnitState& unit, const std::string& key,
    absl::FunctionRef<void(const std::string&)> send) {
  PendingAction& pending = actions_[unit.index][key];
  if (IsDue(unit, pending)) {
    ++pending.try_count;
    pending.is_in_flight = true;
    ++in_flight_counts_[unit.index];
    const std::string id = absl::StrCat(unit.id(), "/", key);
    requests_[id] = {&unit, &pending};
    send(id);
  }
  return pending.has_final_result() ? &pending.result : nullptr;
}

const v1::ActionResult* ActionDispatcher::Send(const UnitState& unit,
                                               const std::string& key,
                                               Fill fill) {
  return Dispatch(unit, key, [&](const std::string& id) {
    v1::Action& action = outgoing_actions_.emplace_back();
    action.set_id(id);
    action.set_run(run_name_);
    action.set_unit(unit.id());
    fill(action);
    requests_[id].action = action;
  });
}

const v1::ActionResult* ActionDispatcher::CallHook(
    const UnitState& unit, const std::string& key,
    absl::FunctionRef<void(HookCall&)> fill) {
  return Dispatch(unit, key, [&](const std::string& id) {
    outgoing_hooks_.push_back({.id = id, .run = run_name_, .unit = unit.id()});
    fill(outgoing_hooks_.back());
  });
}

void ActionDispatcher::Receive(const Answer& response) {
  auto entry = requests_.extract(response.id);
  if (!entry) return;
  auto& [unit, pending, action] = entry.mapped();
  pending->is_in_flight = false;
  pending->result = response.result;
  pending->retry_time = cluster_.now() + ComputeBackoff(*pending);
  --in_flight_counts_[unit->index];
  queue_.Enqueue(unit->index);
  if (!action) return;
  const v1::ActionResult& result = response.result;
  v1::RunEvent& event = events_.Emit(
      *unit, v1::RunEvent::ACTION,
      absl::StrCat(
          FormatAction(*action), ": ",
          FormatEnumName(v1::ActionResult::Outcome_Name(result.outcome())),
          result.message().empty() ? "" : ": ", result.message()));
  *event.mutable_action() = *std::move(action);
  *event.mutable_result() = result;
}

void ActionDispatcher::Flush(StepResult& step) {
  step.actions = std::exchange(outgoing_actions_, {});
  step.hooks = std::exchange(outgoing_hooks_, {});
}

const PendingAction& ActionDispatcher::GetAction(const UnitState& unit,
                                                 const std::string& key) {
  static const PendingAction& unsent = *new PendingAction;
  const auto& actions = actions_[unit.index];
  const auto entry = actions.find(key);
  return entry == actions.end() ? unsent : entry->second;
}

std::string ActionDispatcher::GetRetryMessage(const UnitState& unit) {
  std::string message;
  for (const auto& [key, pending] : actions_[unit.index]) {
    // The maximum does not depend on the hash table's order.
    if (!pending.has_final_result())
      message = std::max(message, pending.result.message());
  }
  return message;
}

void ActionDispatcher::RetryIfRefused(const UnitState& unit,
                                      const std::string& key) {
  if (GetAction(unit, key).result.outcome() == v1::ActionResult::REFUSED)
    actions_[unit.index][key].result.set_outcome(v1::ActionResult::RETRY);
}

void ActionDispatcher::DiscardCompleted(const UnitState& unit) {
  absl::erase_if(actions_[unit.index],
                 [](const auto& entry) { return !entry.second.is_in_flight; });
}

}  // namespace hostwave::run
