#include "support/faulty_executor.h"

#include <algorithm>

#include "simulator/simulated_cluster.h"

namespace hostwave::test {
namespace {

using sim::MakeResult;
using v1::ActionResult;

// After a lost call, the runner has this long to repeat it.
constexpr absl::Duration kRetryTime = absl::Minutes(1);

}  // namespace

absl::StatusOr<Observation> FaultyExecutor::Observe(absl::Time until) {
  while (!late_cancels_.empty() &&
         late_cancels_.begin()->first <= simulator_.now())
    simulator_.Apply(late_cancels_.extract(late_cancels_.begin()).mapped());
  if (!late_cancels_.empty())
    until = std::min(until, late_cancels_.begin()->first);
  absl::StatusOr<Observation> observation = simulator_.Observe(until);
  if (!observation.ok()) return observation;
  for (const v1::Operation& operation : observation->operations) {
    if (operation.state() != v1::Operation::RUNNING)
      monitor_.OnOperationEnd(operation.name());
  }
  return observation;
}

ActionResult FaultyExecutor::Apply(const v1::Action& action) {
  if (!faulty_ || rng_.Bernoulli(80)) return Forward(action);
  if (action.has_cancel_operation() || action.has_read_pool())
    monitor_.AddGap(simulator_.now() + kRetryTime);
  if (rng_.Bernoulli(50)) {
    return MakeResult(
        rng_.ChooseOneOf({ActionResult::UNKNOWN, ActionResult::RETRY}),
        "the request was lost");
  }
  Forward(action);
  return MakeResult(ActionResult::UNKNOWN, "the reply was lost");
}

ActionResult FaultyExecutor::Forward(const v1::Action& action) {
  if (action.has_cancel_operation()) return Cancel(action);
  if (action.has_upgrade_pool()) {
    return Upgrade(action, action.upgrade_pool().pool(),
                   action.upgrade_pool().version());
  }
  if (action.has_upgrade_nodes() &&
      node_list_support_ == NodeListSupport::kIgnored) {
    return Upgrade(action, action.upgrade_nodes().pool(),
                   action.upgrade_nodes().version(),
                   {std::from_range, action.upgrade_nodes().nodes()});
  }
  return simulator_.Apply(action);
}

ActionResult FaultyExecutor::Cancel(const v1::Action& action) {
  if (!faulty_) return simulator_.Apply(action);
  const absl::Time now = simulator_.now();
  const absl::Time end =
      now + absl::Seconds(rng_.ChooseOneOf({10, 10, 60, 60, 300, 540, 1200}));
  if (now >= cancels_fail_until_ && rng_.Bernoulli(10)) {
    cancels_fail_until_ = end;
    monitor_.AddGap(end + kRetryTime);
  }
  if (now < cancels_fail_until_) {
    return MakeResult(
        rng_.ChooseOneOf({ActionResult::RETRY, ActionResult::REFUSED}),
        "the cancel failed");
  }
  if (rng_.Bernoulli(90)) return simulator_.Apply(action);
  late_cancels_.emplace(end, action);
  monitor_.AddGap(end);
  return MakeResult(ActionResult::DONE, "the cancel takes effect late");
}

ActionResult FaultyExecutor::Upgrade(
    const v1::Action& action, const std::string& pool,
    const std::string& version, const std::set<std::string>& listed_nodes) {
  v1::Action read;
  read.mutable_read_pool()->set_name(pool);
  const v1::SurgeSettings surge = simulator_.Apply(read).surge();
  const ActionResult result = simulator_.Apply(action);
  if (result.outcome() == ActionResult::ACCEPTED) {
    monitor_.OnUpgrade(result.operation(), pool, version,
                       std::max(1, surge.max_surge() + surge.max_unavailable()),
                       listed_nodes);
  }
  return result;
}

}  // namespace hostwave::test
