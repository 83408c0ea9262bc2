#include "runner/context.h"

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "runner/format.h"
#include "runner/records.h"

namespace hostwave::run {
namespace {

// "draining gpu-1, gpu-2"
std::string FormatPhase(const v1::Unit& unit) {
  const std::string nodes = unit.in_service()
                                ? absl::StrCat("pool ", unit.pool())
                                : FormatList(ListNodeNames(unit));
  switch (unit.phase()) {
    case v1::Unit::WAITING:
      return absl::StrCat("waiting to take ", nodes);
    case v1::Unit::AWAY:
      return absl::StrCat("waiting for the return of ", nodes);
    case v1::Unit::DONE:
      return absl::StrCat(
          FormatEnumName(v1::Unit::Outcome_Name(unit.outcome())), ": ", nodes);
    default:
      return absl::StrCat(FormatEnumName(v1::Unit::Phase_Name(unit.phase())),
                          " ", nodes);
  }
}

}  // namespace

void EnterPhase(const Context& context, UnitState& unit,
                v1::Unit::Phase phase) {
  v1::Unit& record = context.units.Mutate(unit);
  record.set_phase(phase);
  *record.mutable_phase_start() = ToProto(context.now());
  unit.RestartTimeout(context.now());
  context.actions.DiscardCompleted(unit);
  context.queue.Enqueue(unit.index);
  context.events.Emit(unit, v1::RunEvent::PHASE, FormatPhase(record));
}

void FinishUnit(const Context& context, UnitState& unit,
                v1::Unit::Outcome outcome) {
  context.units.Mutate(unit).set_outcome(outcome);
  EnterPhase(context, unit, v1::Unit::RELEASING);
}

void RequeueUnit(const Context& context, UnitState& unit,
                 const std::string& reason) {
  context.units.Mutate(unit).set_message(reason);
  context.units.Mutate(unit).clear_outcome();
  context.events.Emit(unit, v1::RunEvent::NOTE, "requeued: " + reason);
  EnterPhase(context, unit, v1::Unit::RELEASING);
}

bool HasTimedOut(const Context& context, const UnitState& unit,
                 absl::Duration timeout) {
  const absl::Time deadline = unit.timeout_start() + timeout;
  context.queue.EnqueueAt(unit, deadline);
  return context.now() >= deadline && !context.actions.HasInFlight(unit);
}

void FailIfTimedOut(const Context& context, UnitState& unit,
                    absl::Duration timeout, const std::string& reason) {
  if (!HasTimedOut(context, unit, timeout)) return;
  const std::string message = context.actions.GetRetryMessage(unit);
  FailUnit(context, unit, reason, " after ",
           FormatShortDuration(context.now() - unit.timeout_start()),
           message.empty() ? "" : ": ", message);
}

}  // namespace hostwave::run
