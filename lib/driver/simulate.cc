#include <set>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "driver/driver.h"
#include "hostwave/run.h"
#include "hostwave/simulator.h"
#include "runner/report.h"
#include "workload/hardware_units.h"

namespace hostwave {
namespace {

// A run tolerates deleted nodes, so without this check a simulation on the
// wrong dump would succeed.
absl::Status CheckPlanNodesExist(const v1::Plan& plan, const Fleet& fleet) {
  std::set<absl::string_view> missing;
  for (const v1::Task& task : plan.tasks()) {
    for (const std::string& node : task.nodes()) {
      if (!fleet.FindNode(node).has_value()) missing.insert(node);
    }
  }
  if (missing.empty()) return absl::OkStatus();
  return Invalid("the input lacks ", FormatCount(missing.size(), "node"),
                 " of the plan: ", FormatList(missing));
}

// A run reads each sub-block from Compute Engine. One that is missing from
// `fleet` is assumed to contain only the nodes of `fleet`.
absl::Status AddMissingSubBlocks(Fleet& fleet) {
  for (const NodeId id : fleet.nodes().ids()) {
    if (!IsGrouped(fleet, fleet.node(id)) ||
        FindSubBlock(fleet, fleet.node(id)) != nullptr)
      continue;
    Node node = fleet.node(id);
    if (node.hardware.reservation.empty())
      node.hardware.reservation = "RESERVATION";
    const Hardware hardware = node.hardware;
    HOSTWAVE_RETURN_IF_ERROR(fleet.Apply(std::move(node)));
    if (FindSubBlock(fleet, fleet.node(id)) != nullptr) continue;
    const Reservation* existing = fleet.ReservationOf(fleet.node(id));
    Reservation reservation =
        existing != nullptr
            ? *existing
            : Reservation{.name = hardware.reservation,
                          .project = hardware.reservation_project,
                          .zone = hardware.zone,
                          .grouped = true};
    reservation.sub_blocks.push_back({.block_name = "BLOCK",
                                      .name = hardware.sub_block,
                                      .id = hardware.sub_block});
    HOSTWAVE_RETURN_IF_ERROR(fleet.Apply(std::move(reservation)));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::RunReport> Simulate(const Fleet& fleet, const v1::Plan& plan,
                                       const SimulateOptions& options) {
  HOSTWAVE_RETURN_IF_ERROR(CheckPlanNodesExist(plan, fleet));
  Fleet completed = fleet;
  HOSTWAVE_RETURN_IF_ERROR(AddMissingSubBlocks(completed));
  HOSTWAVE_ASSIGN_OR_RETURN(
      const std::unique_ptr<Simulator> simulator,
      Simulator::Create(std::move(completed), plan, options.simulator));
  HOSTWAVE_ASSIGN_OR_RETURN(const v1::Progress progress,
                            run::RunToEnd(plan, *simulator,
                                          {.allow_recreate = true,
                                           .on_event = options.on_event,
                                           .stop = options.cancelled,
                                           .poll = absl::InfiniteDuration()}));
  if (progress.state() == v1::RUN_UNFINISHED)
    return absl::CancelledError("the simulation was cancelled");
  v1::RunReport report = run::DescribeProgress(progress);
  report.set_simulated(true);
  *report.mutable_audit() = simulator->Audit();
  run::WriteResult(report);
  return report;
}

}  // namespace hostwave
