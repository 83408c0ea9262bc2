#ifndef HOSTWAVE_LIB_RUNNER_ACTION_DISPATCHER_H_
#define HOSTWAVE_LIB_RUNNER_ACTION_DISPATCHER_H_

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "hostwave/run.h"
#include "runner/event_sink.h"
#include "runner/work_queue.h"

namespace hostwave::run {

inline bool IsSuccess(const v1::ActionResult& result) {
  return result.outcome() == v1::ActionResult::DONE ||
         result.outcome() == v1::ActionResult::ACCEPTED;
}

// An action key that is unique to the unit's current attempt.
std::string MakeAttemptKey(const UnitState& unit, const auto&... parts) {
  return absl::StrCat(unit.record().attempt(), "/", parts...);
}

// An action or hook call, with its retry state.
struct PendingAction {
  bool has_final_result() const {
    return try_count > 0 && result.outcome() != v1::ActionResult::UNKNOWN &&
           result.outcome() != v1::ActionResult::RETRY;
  }

  int try_count = 0;
  bool is_in_flight = false;  // Sent, with no response yet.
  absl::Time retry_time = absl::InfinitePast();
  v1::ActionResult result;
};

// Sends actions and hook calls, and retries them with exponential backoff. A
// `key` identifies an action within its unit, and is part of the action's id.
class ActionDispatcher {
 public:
  using Fill = absl::FunctionRef<void(v1::Action&)>;

  ActionDispatcher(std::string run_name, const ClusterView& cluster,
                   WorkQueue& queue, EventSink& events)
      : run_name_(std::move(run_name)),
        cluster_(cluster),
        queue_(queue),
        events_(events) {}

  // Each sends if IsDue. Returns the final result, or null while there is none.
  const v1::ActionResult* Send(const UnitState& unit, const std::string& key,
                               Fill fill);
  const v1::ActionResult* CallHook(const UnitState& unit,
                                   const std::string& key,
                                   absl::FunctionRef<void(HookCall&)> fill);
  // False if the action is in flight, has a final result or is in backoff. In
  // the last case, sets the unit's timer to the end of the backoff.
  bool IsDue(const UnitState& unit, const std::string& key) {
    return IsDue(unit, GetAction(unit, key));
  }
  // Records a response, and enqueues its unit.
  void Receive(const Answer& response);
  // Moves what was sent since the last call to `step`.
  void Flush(StepResult& step);

  // Returns a default value if the action was not sent in the current phase.
  const PendingAction& GetAction(const UnitState& unit, const std::string& key);
  bool HasActions(const UnitState& unit) {
    return !actions_[unit.index].empty();
  }
  bool HasInFlight(const UnitState& unit) {
    return in_flight_counts_[unit.index] > 0;
  }
  // The message of an action that has no final result, or "".
  std::string GetRetryMessage(const UnitState& unit);

  // Makes a REFUSED result retryable.
  void RetryIfRefused(const UnitState& unit, const std::string& key);
  void Discard(const UnitState& unit, const std::string& key) {
    actions_[unit.index].erase(key);
  }
  // Discards the unit's actions, except those in flight.
  void DiscardCompleted(const UnitState& unit);

 private:
  struct Request {
    const UnitState* unit;
    PendingAction* pending;
    std::optional<v1::Action> action;  // Absent for a hook call.
  };

  bool IsDue(const UnitState& unit, const PendingAction& pending);
  // If the action is due, calls `send` with its id.
  const v1::ActionResult* Dispatch(
      const UnitState& unit, const std::string& key,
      absl::FunctionRef<void(const std::string&)> send);

  const std::string run_name_;
  const ClusterView& cluster_;
  WorkQueue& queue_;
  EventSink& events_;
  PerUnit<absl::node_hash_map<std::string, PendingAction>> actions_;  // By key.
  PerUnit<int> in_flight_counts_;
  absl::flat_hash_map<std::string, Request> requests_;  // In flight, by id.
  std::vector<v1::Action> outgoing_actions_;
  std::vector<HookCall> outgoing_hooks_;
};

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_ACTION_DISPATCHER_H_
