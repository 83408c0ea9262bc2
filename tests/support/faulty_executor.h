#ifndef HOSTWAVE_TESTS_SUPPORT_FAULTY_EXECUTOR_H_
#define HOSTWAVE_TESTS_SUPPORT_FAULTY_EXECUTOR_H_

#include <map>
#include <set>
#include <string>

#include "hostwave/simulator.h"
#include "support/random.h"
#include "support/round_monitor.h"

namespace hostwave::test {

// Loses requests and replies, and delays and fails cancels, in front of a
// simulator with no such faults of its own. Reports each upgrade and gap to
// `monitor`.
class FaultyExecutor : public Executor {
 public:
  FaultyExecutor(Simulator& simulator, NodeListSupport node_list_support,
                 RoundMonitor& monitor, Random& rng)
      : simulator_(simulator),
        node_list_support_(node_list_support),
        monitor_(monitor),
        rng_(rng) {}

  absl::StatusOr<Observation> Observe(absl::Time until) override;
  v1::ActionResult Apply(const v1::Action& action) override;

  void Heal() { faulty_ = false; }

 private:
  v1::ActionResult Cancel(const v1::Action& action);
  v1::ActionResult Upgrade(const v1::Action& action, const std::string& pool,
                           const std::string& version,
                           const std::set<std::string>& listed_nodes = {});
  v1::ActionResult Forward(const v1::Action& action);

  Simulator& simulator_;
  const NodeListSupport node_list_support_;
  RoundMonitor& monitor_;
  Random& rng_;
  bool faulty_ = true;
  std::multimap<absl::Time, v1::Action> late_cancels_;
  absl::Time cancels_fail_until_ = absl::InfinitePast();
};

}  // namespace hostwave::test

#endif  // HOSTWAVE_TESTS_SUPPORT_FAULTY_EXECUTOR_H_
