// The commands that execute and control a plan: run, status, pause, abort.

#include <cstdio>
#include <iostream>
#include <memory>
#include <string>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "base/times.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/input.h"
#include "cli/remote.h"
#include "hostwave/journal.h"
#include "hostwave/live.h"
#include "hostwave/plan_diff.h"
#include "hostwave/report.h"
#include "hostwave/request.h"

namespace hostwave::cli {
namespace {

constexpr int kHookThreads = 32;

struct Flags {
  LiveOptions live;
  Remote plugin;
  std::string format;
  std::string plan;
  bool yes = false;
  std::string before_drain;
  std::string after_return;
  std::string hook_timeout = "1h";
  int32_t stop_exit_code = 1;
  bool off = false;
  std::string run;
};

Options JournalFlags(Flags& flags) {
  return Join({{{.names = "--journal",
                 .value = "FILE",
                 .help = "The run's record; default one for each cluster, "
                         "under ~/.local/state/hostwave",
                 .target = &flags.live.journal}},
               ClusterFlags(flags.live.cluster)});
}

absl::StatusOr<std::string> GetJournalPath(const Flags& flags) {
  if (!flags.live.journal.empty()) return flags.live.journal;
  return FindJournal(flags.live.cluster);
}

absl::Status PrintReport(const v1::RunReport& report,
                         const std::string& format) {
  if (format == "prometheus") return Print(ToMetrics(report));
  return PrintAs(format, report);
}

// Returns false for any reply other than yes, and at the end of the input.
bool PromptForConfirmation() {
  std::fputs("\nMaintenance cannot be undone. Carry out this plan? [y/N] ",
             stderr);
  std::string reply;
  if (!std::getline(std::cin, reply))
    PrintDiagnostic("\nPass --yes to run without confirmation.");
  reply = absl::AsciiStrToLower(absl::StripAsciiWhitespace(reply));
  return reply == "y" || reply == "yes";
}

absl::StatusOr<v1::RunReport> ExecutePlan(const Flags& flags) {
  if (flags.stop_exit_code < 1 || flags.stop_exit_code > 255) {
    return Invalid("--stop-exit-code must be from 1 to 255, not ",
                   flags.stop_exit_code);
  }
  HOSTWAVE_ASSIGN_OR_RETURN(const auto plugin, ConnectPlugin(flags.plugin));
  HOSTWAVE_ASSIGN_OR_RETURN(const v1::Plan plan, LoadPlan(flags.plan));
  HOSTWAVE_ASSIGN_OR_RETURN(
      const absl::Duration timeout,
      AddContext("--hook-timeout", ParseDuration(flags.hook_timeout)));
  LiveOptions options = flags.live;
  options.executor = plugin.get();
  const Console console(options);
  const auto hook = [&](const std::string& command) {
    return command.empty()
               ? nullptr
               : CommandHook(command, timeout, console.stop_token());
  };
  options.run.before_drain = hook(flags.before_drain);
  options.run.after_return = hook(flags.after_return);
  options.run.hook_threads = kHookThreads;
  // The confirmation covers the plan diff that is printed before the prompt.
  options.allow_unlisted_jobs |= !flags.yes;
  options.on_diff = [&](const PlanDiff& diff) {
    if (!flags.yes) {
      std::fputs(ToTable(plan, diff).c_str(), stderr);
    } else if (diff.empty()) {
      PrintDiagnostic(plan.summary());
    } else {
      std::fputs(ToTable(diff).c_str(), stderr);
    }
  };
  options.confirm = [&](const std::string& journal) {
    if (!flags.yes && !PromptForConfirmation()) return false;
    PrintDiagnostic("Journal: " + journal);
    return true;
  };
  return RunLive(plan, options);
}

absl::StatusOr<v1::RunReport> AbortRun(const Flags& flags) {
  if (!flags.run.empty()) {
    if (!flags.live.journal.empty()) {
      return Invalid("give --journal or --run, not both");
    }
    if (!flags.plugin.address.empty()) {
      return Invalid("--executor needs --journal, not --run");
    }
    return AbortByName(flags.run, flags.live.cluster);
  }
  LiveOptions options = flags.live;
  HOSTWAVE_ASSIGN_OR_RETURN(const auto plugin, ConnectPlugin(flags.plugin));
  options.executor = plugin.get();
  const Console console(options);
  return AbortLive(options);
}

absl::StatusOr<ExitStatus> ShowStatus(const Flags& flags) {
  HOSTWAVE_ASSIGN_OR_RETURN(const std::string path, GetJournalPath(flags));
  HOSTWAVE_ASSIGN_OR_RETURN(const Journal::Contents journal,
                            Journal::Read(path));
  const v1::RunReport report = MakeReport(journal.progress);
  HOSTWAVE_RETURN_IF_ERROR(PrintReport(report, flags.format));
  if (report.state() != v1::RUN_UNFINISHED) return ToExitStatus(report.ok());
  if (journal.paused) PrintDiagnostic("It is paused: no unit starts.");
  if (!journal.in_use)
    PrintDiagnostic("No process is running it: run it again to resume.");
  return ToExitStatus(journal.in_use && report.units_failed() == 0);
}

}  // namespace

Command RunCommand() {
  const auto flags = std::make_shared<Flags>();
  const Options options = {
      {.names = "PLAN",
       .help = "What `plan --out` wrote",
       .target = &flags->plan,
       .required = true},
      {.names = "-y,--yes", .help = "Do not ask", .target = &flags->yes},
      {.names = "--allow-recreate",
       .help = "Permit deleting and creating the pools that the plan says",
       .target = &flags->live.run.allow_recreate},
      {.names = "--allow-unlisted-jobs",
       .help = "With --yes, permit stopping jobs that the plan does not list",
       .target = &flags->live.allow_unlisted_jobs},
      {.names = "--allow-missing-hooks",
       .help = "Permit resuming without a hook that the run was started with",
       .target = &flags->live.run.allow_missing_hooks},
      {.names = "--before-drain",
       .value = "COMMAND",
       .help = "A shell command to run before each unit is drained",
       .target = &flags->before_drain},
      {.names = "--after-return",
       .value = "COMMAND",
       .help = "A shell command that must pass before a unit is released",
       .target = &flags->after_return},
      {.names = "--hook-timeout",
       .value = "SPAN",
       .help = "How long either may take; default 1h",
       .target = &flags->hook_timeout},
      {.names = "--stop-exit-code",
       .value = "N",
       .help = "The exit status after Ctrl-C or SIGTERM; default 1",
       .target = &flags->stop_exit_code},
      {.names = "--metrics",
       .value = "HOST:PORT",
       .help = "Serve Prometheus metrics here",
       .target = &flags->live.metrics_address},
      FormatOption(flags->format, {"table", "json"})};
  return {.name = "run",
          .summary = "Carry a plan out; the same command resumes",
          .examples =
              "  hostwave run plan.json\n"
              "  hostwave run plan.json --yes --after-return ./burn-in",
          .options = Join(
              {options, JournalFlags(*flags), PluginOptions(flags->plugin)}),
          .run = [flags]() -> absl::StatusOr<ExitStatus> {
            HOSTWAVE_ASSIGN_OR_RETURN(const v1::RunReport report,
                                      ExecutePlan(*flags));
            HOSTWAVE_RETURN_IF_ERROR(PrintReport(report, flags->format));
            if (report.state() == v1::RUN_UNFINISHED)
              return static_cast<ExitStatus>(flags->stop_exit_code);
            return ToExitStatus(report.ok());
          }};
}

Command StatusCommand() {
  const auto flags = std::make_shared<Flags>();
  return {.name = "status",
          .summary = "Show where a run stands",
          .examples =
              "  hostwave status\n"
              "  hostwave status --journal run.db -o json",
          .options = Join(
              {{FormatOption(flags->format, {"table", "json", "prometheus"})},
               JournalFlags(*flags)}),
          .run = [flags] { return ShowStatus(*flags); }};
}

Command PauseCommand() {
  const auto flags = std::make_shared<Flags>();
  return {
      .name = "pause",
      .summary = "Let a run start no more units",
      .examples = "  hostwave pause\n  hostwave pause --off",
      .options = Join(
          {{{.names = "--off", .help = "Let it go on", .target = &flags->off}},
           JournalFlags(*flags)}),
      .run = [flags]() -> absl::StatusOr<ExitStatus> {
        HOSTWAVE_ASSIGN_OR_RETURN(const std::string path,
                                  GetJournalPath(*flags));
        HOSTWAVE_RETURN_IF_ERROR(Journal::SetPaused(path, !flags->off));
        PrintDiagnostic(flags->off
                            ? "No longer paused."
                            : "Paused: units in flight continue, and no other "
                              "starts until `hostwave pause --off`.");
        return ExitStatus::kYes;
      }};
}

Command AbortCommand() {
  const auto flags = std::make_shared<Flags>();
  return {
      .name = "abort",
      .summary = "Release what a stopped run holds",
      .examples = "  hostwave abort\n  hostwave abort --journal run.db",
      .options = Join({{{.names = "--run",
                         .value = "NAME",
                         .help = "The run to release, if its journal is lost",
                         .target = &flags->run},
                        FormatOption(flags->format, {"table", "json"})},
                       JournalFlags(*flags),
                       PluginOptions(flags->plugin)}),
      .run = [flags]() -> absl::StatusOr<ExitStatus> {
        HOSTWAVE_ASSIGN_OR_RETURN(const v1::RunReport report, AbortRun(*flags));
        HOSTWAVE_RETURN_IF_ERROR(PrintReport(report, flags->format));
        return ToExitStatus(report.held().ByteSizeLong() == 0);
      }};
}

}  // namespace hostwave::cli
