#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include "base/status.h"
#include "base/times.h"
#include "cli/command.h"
#include "cli/input.h"
#include "cli/request_options.h"
#include "hostwave/plan_diff.h"
#include "hostwave/report.h"
#include "hostwave/simulator.h"

namespace hostwave::cli {
namespace {

struct SimulateArguments {
  std::string plan;
  Input input;
  uint64_t seed = SimulatorOptions().seed;
  std::string format;
};

absl::StatusOr<ExitStatus> RunSimulate(const SimulateArguments& args) {
  HOSTWAVE_ASSIGN_OR_RETURN(const v1::Plan plan, LoadPlan(args.plan));
  HOSTWAVE_ASSIGN_OR_RETURN(const Fleet* fleet, LoadInput(args.input));
  SimulateOptions options = {.simulator = {.seed = args.seed}};
  std::vector<v1::RunEvent> events;
  if (args.format == "commands") {
    options.on_event = [&](const v1::RunEvent& e) { events.push_back(e); };
  }
  HOSTWAVE_ASSIGN_OR_RETURN(
      const v1::RunReport report,
      AddContext(args.plan, Simulate(*fleet, plan, options)));
  if (!plan.ok())
    PrintDiagnostic("The plan itself is not ok: " + plan.summary());
  HOSTWAVE_ASSIGN_OR_RETURN(
      const PlanDiff diff,
      DiffPlan(*fleet, plan, {}, FromProto(plan.request().now())));
  std::fputs(ToTable(diff).c_str(), stderr);
  if (args.format == "commands") {
    if (!report.ok()) PrintDiagnostic(report.summary());
    HOSTWAVE_RETURN_IF_ERROR(Print(ToCommands(events, *fleet, plan)));
  } else if (args.format == "html") {
    HOSTWAVE_RETURN_IF_ERROR(Print(ToPage(ToHtml(report, plan))));
  } else {
    HOSTWAVE_RETURN_IF_ERROR(PrintAs(args.format, report));
  }
  return ToExitStatus(report.ok());
}

}  // namespace

Command SimulateCommand() {
  const auto args = std::make_shared<SimulateArguments>();
  return {
      .name = "simulate",
      .summary =
          "Simulate a plan on a virtual clock, without changing the cluster",
      .examples = R"(  hostwave simulate plan.json -f fleet.json
  hostwave simulate plan.json -f fleet.json --seed 7 -o html > run.html
  hostwave simulate plan.json -f fleet.json -o commands    # as kubectl and gcloud)",
      .options = Join(
          {{PlanArgument(args->plan),
            FormatOption(args->format, {"table", "json", "html", "commands"}),
            {"--seed", "N", "Decides how long each host is away; default 1",
             &args->seed}},
           InputOptions(args->input)}),
      .run = [args] { return RunSimulate(*args); }};
}

}  // namespace hostwave::cli
