#include <memory>
#include <string>

#include "absl/time/clock.h"
#include "base/status.h"
#include "cli/command.h"
#include "cli/input.h"
#include "cli/request_options.h"
#include "hostwave/diagnose.h"
#include "hostwave/report.h"

namespace hostwave::cli {
namespace {

struct CheckArguments {
  Input input;
  RequestFlags flags;
  std::string format;
};

absl::StatusOr<ExitStatus> RunCheck(const CheckArguments& args) {
  HOSTWAVE_ASSIGN_OR_RETURN(const v1::PlanRequest plan_request,
                            MakeRequest(args.flags, absl::Now()));
  v1::CheckRequest request;
  *request.mutable_policy() = plan_request.policy();
  *request.mutable_now() = plan_request.now();
  HOSTWAVE_ASSIGN_OR_RETURN(const Fleet* fleet, LoadInput(args.input));
  HOSTWAVE_ASSIGN_OR_RETURN(const v1::CheckResult result,
                            Check(*fleet, request));
  HOSTWAVE_RETURN_IF_ERROR(args.format == "html"
                               ? Print(ToPage(ToHtml(result)))
                               : PrintAs(args.format, result));
  return ToExitStatus(result.ok());
}

}  // namespace

Command CheckCommand() {
  const auto args = std::make_shared<CheckArguments>();
  return {.name = "check",
          .summary = "List the risks for the next maintenance",
          .examples =
              "  hostwave check\n"
              "  hostwave check -f fleet.json --policy policy.yaml -o json",
          .options =
              Join({InputOptions(args->input),
                    {PolicyFileOption(args->flags), NowOption(args->flags),
                     FormatOption(args->format, {"table", "json", "html"})}}),
          .run = [args] { return RunCheck(*args); }};
}

}  // namespace hostwave::cli
