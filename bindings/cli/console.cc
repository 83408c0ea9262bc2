#include "cli/console.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/times.h"
#include "cli/command.h"

namespace hostwave::cli {
namespace {

std::atomic<bool> interrupted = false;

void CatchInterrupts() {
  struct sigaction action = {};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

std::string FormatProgressLine(const v1::RunReport& report) {
  std::string line = absl::StrCat(
      report.units_done(), " done, ", report.units_in_flight(), " in flight, ",
      report.units_waiting(), " waiting, ", report.units_failed(), " failed");
  if (report.has_estimated_end()) {
    const absl::Duration remaining =
        FromProto(report.estimated_end()) - absl::Now();
    absl::StrAppend(
        &line, "; about ",
        FormatShortDuration(std::max(remaining, absl::ZeroDuration())),
        " left");
  }
  return report.late() ? line + "; LATE" : line;
}

}  // namespace

Console::Console(LiveOptions& options) {
  options.cluster.warn = [this](absl::string_view warning) { Log(warning); };
  options.run.on_event = [this](const v1::RunEvent& event) {
    Log(event.message());
  };
  if (isatty(STDERR_FILENO) != 0) {
    options.run.on_report = [this](const v1::RunReport& report) {
      Draw(progress_ = FormatProgressLine(report));
    };
  }
  options.run.stop = [this] {
    // Before the first call the run has changed nothing, so a signal may
    // terminate the process.
    if (!std::exchange(catching_, true)) CatchInterrupts();
    if (interrupted && stop_.request_stop()) Log("stopping");
    return stop_.stop_requested();
  };
}

Console::~Console() { Draw(""); }

void Console::Log(absl::string_view line) {
  Draw("");
  PrintDiagnostic(absl::StrCat(FormatTimestamp(absl::Now()), " ", line));
  Draw(progress_);
}

void Console::Draw(absl::string_view line) const {
  if (progress_.empty()) return;
  std::fputs(absl::StrCat("\r\x1b[K", line).c_str(), stderr);
}

}  // namespace hostwave::cli
