#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "hostwave/live.h"
#include "net/subprocess.h"

namespace hostwave {

std::function<absl::Status(const HookCall&)> CommandHook(std::string command,
                                                         absl::Duration timeout,
                                                         std::stop_token stop) {
  return [command = std::move(command), timeout,
          stop = std::move(stop)](const HookCall& call) -> absl::Status {
    const bool is_before_drain = call.kind == HookCall::Kind::kBeforeDrain;
    Subprocess shell = {
        .argv = {"/bin/sh", "-c", command, "hook"},
        .env = {{"HOSTWAVE_HOOK",
                 is_before_drain ? "before-drain" : "after-return"},
                {"HOSTWAVE_CALL", call.id},
                {"HOSTWAVE_JOBS", absl::StrJoin(call.jobs, "\n")},
                {"HOSTWAVE_RUN", call.run},
                {"HOSTWAVE_UNIT", call.unit}},
        .timeout = timeout,
        .stop = stop};
    for (const std::string& node : call.nodes) {
      shell.argv.push_back(node);
      absl::StrAppend(&shell.input, node, "\n");
    }
    HOSTWAVE_ASSIGN_OR_RETURN(const SubprocessResult result,
                              RunSubprocess(shell));
    if (result.exit_code == 0) return absl::OkStatus();
    const absl::string_view stderr_text =
        absl::StripAsciiWhitespace(result.err);
    const absl::string_view last_line =
        stderr_text.substr(stderr_text.rfind('\n') + 1, 300);
    // Escaped, because a journal stores only valid UTF-8.
    return absl::AbortedError(absl::StrCat("exit status ", result.exit_code,
                                           stderr_text.empty() ? "" : ": ",
                                           absl::CHexEscape(last_line)));
  };
}

}  // namespace hostwave
