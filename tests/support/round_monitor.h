#ifndef HOSTWAVE_TESTS_SUPPORT_ROUND_MONITOR_H_
#define HOSTWAVE_TESTS_SUPPORT_ROUND_MONITOR_H_

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "hostwave/simulator.h"

namespace hostwave::test {

// Finds the upgrades in service that went past their first round, and reports
// whether an injected fault kept the runner from cancelling them in time.
class RoundMonitor {
 public:
  RoundMonitor(const Simulator& simulator, absl::Duration upgrade_round)
      : simulator_(simulator), upgrade_round_(upgrade_round) {}

  // GKE has accepted `operation`, which takes any `width` old nodes at once.
  // Its round is over the nodes other than `listed_nodes`, which are drained.
  void OnUpgrade(const std::string& operation, const std::string& pool,
                 const std::string& version, int width,
                 const std::set<std::string>& listed_nodes);
  void OnOperationEnd(const std::string& operation);
  // From now until `end`, the process is down or no cancel can take effect.
  void AddGap(absl::Time end) { gaps_.emplace_back(simulator_.now(), end); }

  int operation_count() const { return static_cast<int>(operations_.size()); }
  // An operation went past its round, which ended in a gap.
  bool has_long_gap() const { return has_long_gap_; }
  // An operation went past its round although it could have been cancelled.
  bool has_missed_cancel() const { return has_missed_cancel_; }

 private:
  struct Operation {
    absl::Time request_time;
    std::set<std::string> old_node_uids;
    int round_size = 0;
    bool has_node_list = false;
    bool ended = false;
  };

  const Simulator& simulator_;
  const absl::Duration upgrade_round_;
  std::map<std::string, Operation> operations_;
  std::vector<std::pair<absl::Time, absl::Time>> gaps_;
  bool has_long_gap_ = false;
  bool has_missed_cancel_ = false;
};

}  // namespace hostwave::test

#endif  // HOSTWAVE_TESTS_SUPPORT_ROUND_MONITOR_H_
