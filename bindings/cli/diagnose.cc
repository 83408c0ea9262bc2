#include "hostwave/diagnose.h"

#include <memory>
#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "base/status.h"
#include "base/times.h"
#include "cli/command.h"
#include "cli/input.h"
#include "cli/request_options.h"
#include "hostwave/gke_evidence.h"
#include "hostwave/report.h"

namespace hostwave::cli {
namespace {

struct DiagnoseArguments {
  Input input;
  RequestFlags flags;
  std::string format;

  v1::DiagnosisRequest request;
  std::string time;
  std::string window;
  std::string exported_since;
  std::vector<std::string> exports;
  std::vector<std::string> journals;
  bool ask_google = false;
};

absl::StatusOr<google::protobuf::Timestamp> ReadPastTime(
    absl::string_view flag, const std::string& text, absl::Time now) {
  HOSTWAVE_ASSIGN_OR_RETURN(const absl::Time time,
                            AddContext(flag, ParsePastTime(text, now)));
  return ToProto(time);
}

absl::StatusOr<v1::DiagnosisRequest> ReadRequest(
    const DiagnoseArguments& args) {
  HOSTWAVE_ASSIGN_OR_RETURN(const v1::PlanRequest plan_request,
                            MakeRequest(args.flags, absl::Now()));
  const absl::Time now = FromProto(plan_request.now());
  v1::DiagnosisRequest request = args.request;
  *request.mutable_now() = plan_request.now();
  if (!args.time.empty()) {
    HOSTWAVE_ASSIGN_OR_RETURN(*request.mutable_time(),
                              ReadPastTime("--time", args.time, now));
  }
  if (!args.exported_since.empty()) {
    HOSTWAVE_ASSIGN_OR_RETURN(
        *request.mutable_exported_since(),
        ReadPastTime("--exported-since", args.exported_since, now));
  }
  if (!args.window.empty()) {
    HOSTWAVE_ASSIGN_OR_RETURN(
        const absl::Duration window,
        AddContext("--window", ParseDuration(args.window)));
    *request.mutable_window() = ToProto(window);
  }
  return request;
}

absl::StatusOr<ExitStatus> RunDiagnose(const DiagnoseArguments& args) {
  HOSTWAVE_ASSIGN_OR_RETURN(v1::DiagnosisRequest request, ReadRequest(args));
  const bool live = args.input.files.empty() && args.exports.empty();
  if (live) FillFromKubeconfig(args.input.cluster, request);

  HOSTWAVE_ASSIGN_OR_RETURN(v1::Evidence evidence, LoadEvidence(args.exports));
  for (const std::string& path : args.journals) {
    HOSTWAVE_ASSIGN_OR_RETURN(const v1::Evidence journal,
                              LoadJournalEvidence(path));
    evidence.MergeFrom(journal);
  }
  const Fleet empty_fleet;
  absl::StatusOr<const Fleet*> loaded = &empty_fleet;
  if (!args.input.files.empty() || (live && request.has_time()))
    loaded = LoadInput(args.input);
  if (!loaded.ok()) {
    if (!live) return loaded.status();
    // Logs and metrics remain available for an unreachable or deleted cluster.
    PrintDiagnostic(absl::StrCat("Going on without the cluster: ",
                                 loaded.status().message()));
  }
  const Fleet& fleet = *loaded.value_or(&empty_fleet);
  if (live || args.ask_google) {
    HOSTWAVE_ASSIGN_OR_RETURN(const v1::Evidence google,
                              CollectEvidence(fleet, request));
    evidence.MergeFrom(google);
  }

  HOSTWAVE_ASSIGN_OR_RETURN(const v1::Diagnosis diagnosis,
                            Diagnose(fleet, request, evidence));
  HOSTWAVE_RETURN_IF_ERROR(args.format == "html"
                               ? Print(ToPage(ToHtml(diagnosis)))
                               : PrintAs(args.format, diagnosis));
  return ToExitStatus(diagnosis.verdict() != v1::Diagnosis::CANNOT_TELL);
}

Options DiagnoseOptions(DiagnoseArguments& args) {
  v1::DiagnosisRequest& request = args.request;
  const auto option = [](const char* group) {
    return [group](const char* name, const char* value, const char* help,
                   auto* target) {
      return Option{.names = name,
                    .value = value,
                    .help = help,
                    .target = target,
                    .group = group};
    };
  };
  const auto query_option = option("Question");
  const auto evidence = option("Evidence");
  return {query_option(
              "--time", "TIME|SPAN",
              "When it happened: 2027-03-01T03:10Z, or 2h for two hours ago",
              &args.time),
          query_option("--window", "SPAN",
                       "How far from then evidence counts; default 30m",
                       &args.window),
          query_option("--node", "NAME", "Ask about this node",
                       request.mutable_node()),
          query_option("--pool", "POOL", "Ask about this node pool",
                       request.mutable_pool()),
          query_option("--workload", "[NAMESPACE/]NAME",
                       "Ask about this workload or pod",
                       request.mutable_workload()),
          evidence("--project", "ID", "Default: the kubeconfig's",
                   request.mutable_project()),
          evidence("--location", "LOCATION", "Default: the kubeconfig's",
                   request.mutable_location()),
          evidence("--cluster", "NAME", "Default: the kubeconfig's",
                   request.mutable_cluster()),
          evidence("--evidence", "FILE",
                   "Exported log entries, or a PromQL result", &args.exports),
          evidence("--exported-since", "TIME|SPAN",
                   "The exports hold all that happened since then",
                   &args.exported_since),
          evidence("--journal", "FILE", "The journal of a run", &args.journals),
          evidence("--ask-google", "",
                   "Query Logging and Monitoring although files are given",
                   &args.ask_google)};
}

}  // namespace

Command DiagnoseCommand() {
  const auto args = std::make_shared<DiagnoseArguments>();
  return {
      .name = "diagnose",
      .summary = "Say whether host maintenance caused a disruption",
      .examples =
          "  hostwave diagnose --time 2027-03-01T03:10Z --workload "
          "research/train\n"
          "  hostwave diagnose --time 2h -f fleet.json --evidence logs.json",
      .options =
          Join({DiagnoseOptions(*args),
                InputOptions(args->input),
                {NowOption(args->flags),
                 FormatOption(args->format, {"table", "json", "html"})}}),
      .run = [args] { return RunDiagnose(*args); }};
}

}  // namespace hostwave::cli
