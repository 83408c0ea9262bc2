#ifndef HOSTWAVE_LIB_RUNNER_EVENT_SINK_H_
#define HOSTWAVE_LIB_RUNNER_EVENT_SINK_H_

#include <string>
#include <utility>
#include <vector>

#include "base/times.h"
#include "runner/cluster_view.h"
#include "runner/unit_store.h"

namespace hostwave::run {

// Collects the events of the current step.
class EventSink {
 public:
  explicit EventSink(const ClusterView& cluster) : cluster_(cluster) {}

  v1::RunEvent& Emit(const UnitState& unit, v1::RunEvent::Kind kind,
                     const std::string& message) {
    v1::RunEvent& event = events_.emplace_back();
    *event.mutable_time() = ToProto(cluster_.now());
    event.set_kind(kind);
    event.set_unit(unit.id());
    event.set_message(message);
    event.set_phase(unit.phase());
    if (kind == v1::RunEvent::ACTION) return event;
    event.set_outcome(unit.record().outcome());
    for (const v1::NodeProgress& node : unit.record().nodes())
      event.add_nodes(node.name());
    return event;
  }

  std::vector<v1::RunEvent> TakeEvents() { return std::exchange(events_, {}); }

 private:
  const ClusterView& cluster_;
  std::vector<v1::RunEvent> events_;
};

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_EVENT_SINK_H_
