#ifndef HOSTWAVE_LIB_REPORT_SECTIONS_H_
#define HOSTWAVE_LIB_REPORT_SECTIONS_H_

#include <optional>
#include <string>

#include "absl/time/time.h"
#include "base/table.h"
#include "hostwave/v1/plan.pb.h"
#include "hostwave/v1/run.pb.h"
#include "report/format.h"

namespace hostwave {

// The sections of plan and run reports. `max_count` limits each list.

// The input's size, and the planner's assumptions.
ReportEntries ListInputs(const v1::Plan& plan, int max_count);
// The blocked and late nodes, with their fixes.
ReportEntries ListProblems(const v1::Plan& plan, int max_count);
// The pools that are re-created, and the reason for each upgrade method.
ReportEntries ListUpgrades(const v1::Plan& plan, int max_count);
// The limiting budget, the deadline and the batch sizing.
ReportEntries ListLimits(const v1::Plan& plan);
// The cost, the disrupted workloads, and the added and excluded nodes.
ReportEntries ListImpacts(const v1::Plan& plan, int max_count);

Table BuildWaveTable(const v1::Plan& plan, int max_count);
Table BuildUpgradeTable(const v1::Plan& plan, int max_count);
// The budgets with the highest ratio of demand to allowance.
Table BuildBudgetTable(const v1::Plan& plan, int max_count);

// availability.cc: the workloads that are nearest to their floors and a count
// of the rest, as text and as HTML.
using Availabilities = google::protobuf::RepeatedPtrField<v1::Availability>;
std::string FormatAvailability(const Availabilities& workloads);
std::string RenderAvailability(const Availabilities& workloads);

// `kind`, and the cluster's name if the plan has it.
std::string FormatTitle(absl::string_view kind, const v1::Plan& plan);
// `hours` includes `idle_hours`, and `min_hours` for the maintenance itself.
std::string FormatCost(double hours, double idle_hours, double min_hours = 0);

std::optional<absl::Time> GetDeadline(const v1::Plan& plan);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_REPORT_SECTIONS_H_
