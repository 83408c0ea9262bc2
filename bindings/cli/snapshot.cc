#include <memory>
#include <string>

#include "base/file.h"
#include "base/status.h"
#include "cli/command.h"
#include "cli/input.h"
#include "hostwave/load.h"

namespace hostwave::cli {

Command SnapshotCommand() {
  struct Flags {
    Input input;
    std::string out;
  };
  const auto flags = std::make_shared<Flags>();
  return {
      .name = "snapshot",
      .summary = "Save the live cluster as one file",
      .examples =
          "  hostwave snapshot > fleet.json\n"
          "  hostwave snapshot --context prod --out fleet.json",
      .options = Join({{{.names = "--out",
                         .value = "FILE",
                         .help = "Write the snapshot to this file, atomically",
                         .target = &flags->out}},
                       ClusterFlags(flags->input.cluster)}),
      .run = [flags]() -> absl::StatusOr<ExitStatus> {
        HOSTWAVE_ASSIGN_OR_RETURN(const Fleet* fleet, LoadInput(flags->input));
        const std::string text = WriteSnapshot(*fleet);
        HOSTWAVE_RETURN_IF_ERROR(
            flags->out.empty() ? Print(text) : WriteFile(flags->out, text));
        return ExitStatus::kYes;
      }};
}

}  // namespace hostwave::cli
