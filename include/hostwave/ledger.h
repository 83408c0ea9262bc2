#ifndef HOSTWAVE_LEDGER_H_
#define HOSTWAVE_LEDGER_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "hostwave/fleet.h"
#include "hostwave/v1/budget.pb.h"
#include "hostwave/v1/policy.pb.h"

namespace hostwave {

// Decides whether nodes may go down now, and if not, why, for a scheduler that
// takes nodes down itself.
//
//   absl::StatusOr<v1::Admission> result = ledger.TryAdmit({"node-7"});
//   if (result.ok() && result->admitted()) { ...; ledger.Release({"node-7"}); }
//
// It owns its fleet. Every method is atomic and thread-safe. The cost of a
// query is proportional to the size of the unit, and that of a pod or node
// update to the size of that object, not of the fleet.
//
// Each node is expanded to its hardware unit. An unknown node is NotFound.
class Ledger {
 public:
  // Relative times in `policy` count from `now`. As in MakePlan, a name or
  // selector in it that matches nothing is an error, unless the fleet has no
  // node yet. A default budget is widened here, and never later, if the pods of
  // one hardware unit exceed it and cannot move.
  static absl::StatusOr<Ledger> Create(Fleet fleet,
                                       const v1::Policy& policy = {},
                                       absl::Time now = absl::Now());
  Ledger(Ledger&&) noexcept;
  Ledger& operator=(Ledger&&) noexcept;
  ~Ledger();

  absl::Status Apply(Change change);

  // Checks an outage that would begin at `now`, and holds no node. If the
  // policy has a `batch_size`, the nodes' pools count towards it from then on.
  absl::StatusOr<v1::Admission> Check(absl::Span<const std::string> nodes,
                                      absl::Time now = absl::Now());
  // Calls Check and, if admitted, holds the nodes until Release: they and their
  // pods count as down. Nodes that are already held are refused.
  absl::StatusOr<v1::Admission> TryAdmit(absl::Span<const std::string> nodes,
                                         absl::Time now = absl::Now());
  // Ends the hold. Pods that are not Ready still count against their budgets.
  absl::Status Release(absl::Span<const std::string> nodes);

  // The current state of every budget, sorted by name.
  std::vector<v1::Budget> Budgets() const;

 private:
  struct State;
  explicit Ledger(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

// How a drain would treat each pod on `nodes` now; if `nodes` is null, every
// pod, including those whose node is not in the fleet. Pure.
absl::StatusOr<v1::PodList> ListPods(const Fleet& fleet, const NodeSet* nodes,
                                     const v1::Policy& policy = {});

}  // namespace hostwave

#endif  // HOSTWAVE_LEDGER_H_
