// The commands that make and check a plan.

#include <filesystem>
#include <memory>
#include <string>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "base/times.h"
#include "cli/command.h"
#include "cli/input.h"
#include "cli/request_options.h"
#include "hostwave/plan.h"
#include "hostwave/report.h"
#include "hostwave/select.h"

namespace hostwave::cli {
namespace {

struct PlanArguments {
  Input input;
  RequestFlags flags;
  std::string out;
  std::string what_if;
  int32_t raise_by = 1;
  std::string format;
};

struct VerifyArguments {
  std::string plan;
  Input input;
  std::string format;
};

// A mistyped output path must not overwrite a dump or a policy.
absl::Status CheckOutputPath(const PlanArguments& args) {
  if (args.out == "-") {
    return Invalid("--out takes a file; -o json prints the same plan");
  }
  std::vector<std::string> inputs = args.input.files;
  inputs.push_back(args.flags.policy_file);
  for (const std::string& input : inputs) {
    std::error_code absent;
    if (std::filesystem::equivalent(args.out, input, absent)) {
      return Invalid("--out would overwrite the input ", input);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<ExitStatus> RunWhatIf(const PlanArguments& args,
                                     const v1::PlanRequest& request) {
  if (!args.out.empty() || args.format == "html") {
    return Invalid("--what-if makes no plan for --out or -o html");
  }
  HOSTWAVE_ASSIGN_OR_RETURN(const Fleet* fleet, LoadInput(args.input));
  HOSTWAVE_ASSIGN_OR_RETURN(
      const v1::WhatIf result,
      WhatIf(*fleet, request, args.what_if == "limit" ? "" : args.what_if,
             args.raise_by));
  HOSTWAVE_RETURN_IF_ERROR(PrintAs(args.format, result));
  return ToExitStatus(result.ok());
}

absl::StatusOr<ExitStatus> RunPlan(const PlanArguments& args) {
  HOSTWAVE_ASSIGN_OR_RETURN(const v1::PlanRequest request,
                            MakeRequest(args.flags, absl::Now()));
  if (!args.what_if.empty()) return RunWhatIf(args, request);
  if (args.raise_by != 1) return Invalid("--raise-by needs --what-if");
  HOSTWAVE_RETURN_IF_ERROR(CheckOutputPath(args));
  HOSTWAVE_ASSIGN_OR_RETURN(const Fleet* fleet, LoadInput(args.input));
  HOSTWAVE_ASSIGN_OR_RETURN(const v1::Plan plan, MakePlan(*fleet, request));
  if (plan.seen().selected_nodes() == 0) {
    PrintDiagnostic(
        WhyEmpty(*fleet, plan.request().selection(), FromProto(request.now())));
  }
  // Saved before printing, so that the file is written even if stdout is
  // closed.
  if (!args.out.empty()) HOSTWAVE_RETURN_IF_ERROR(SavePlan(plan, args.out));
  HOSTWAVE_RETURN_IF_ERROR(args.format == "html" ? Print(ToPage(ToHtml(plan)))
                                                 : PrintAs(args.format, plan));
  return ToExitStatus(plan.ok());
}

absl::StatusOr<ExitStatus> RunVerify(const VerifyArguments& args) {
  HOSTWAVE_ASSIGN_OR_RETURN(const v1::Plan plan, LoadPlan(args.plan));
  HOSTWAVE_ASSIGN_OR_RETURN(const Fleet* fleet, LoadInput(args.input));
  HOSTWAVE_ASSIGN_OR_RETURN(const v1::Verification verification,
                            AddContext(args.plan, Verify(*fleet, plan)));
  HOSTWAVE_RETURN_IF_ERROR(PrintAs(args.format, verification));
  return ToExitStatus(verification.ok());
}

}  // namespace

Command PlanCommand() {
  const auto args = std::make_shared<PlanArguments>();
  return {
      .name = "plan",
      .summary = "Plan which nodes go down when; by default, GPU and TPU nodes",
      .examples =
          R"(  hostwave plan -f fleet.json --deadline 48h --out plan.json
  hostwave plan -f fleet.json --pool train --strategy parallel --upgrade-to 1.34.1-gke.2037001
  hostwave plan -f fleet.json --policy policy.yaml -o html > plan.html
  hostwave plan -f fleet.json --what-if 'PDB serving/llama'

The exit status is 1 if the plan is late or leaves due nodes blocked.)",
      .options = Join(
          {{FormatOption(args->format, {"table", "json", "html"}),
            {"--out", "FILE",
             "Also save the plan, for verify, simulate and run", &args->out},
            {"--what-if", "BUDGET",
             "Say what raising it would gain; `limit` is the tightest",
             &args->what_if},
            {"--raise-by", "N", "How far --what-if raises it; default 1",
             &args->raise_by}},
           InputOptions(args->input),
           SelectionOptions(args->flags),
           PolicyOptions(args->flags)}),
      .run = [args] { return RunPlan(*args); }};
}

Command VerifyCommand() {
  const auto args = std::make_shared<VerifyArguments>();
  return {.name = "verify",
          .summary = "Check that a plan is safe, complete and on time",
          .examples = R"(  hostwave verify plan.json -f fleet.json
  hostwave verify plan.json      # against the cluster as it is now)",
          .options = Join({{PlanArgument(args->plan),
                            FormatOption(args->format, {"table", "json"})},
                           InputOptions(args->input)}),
          .run = [args] { return RunVerify(*args); }};
}

}  // namespace hostwave::cli
