#include <vector>

#include "cli/command.h"

namespace hostwave::cli {

Command AbortCommand();
Command CheckCommand();
Command DiagnoseCommand();
Command CompletionCommand();
Command NodesCommand();
Command PauseCommand();
Command PlanCommand();
Command PodsCommand();
Command RunCommand();
Command ServeCommand();
Command SimulateCommand();
Command SnapshotCommand();
Command StatusCommand();
Command VerifyCommand();

std::vector<Command> ListCommands() {
  return {
      SnapshotCommand(), NodesCommand(),      PodsCommand(),  PlanCommand(),
      VerifyCommand(),   SimulateCommand(),   RunCommand(),   StatusCommand(),
      PauseCommand(),    AbortCommand(),      CheckCommand(), DiagnoseCommand(),
      ServeCommand(),    CompletionCommand(),
  };
}

}  // namespace hostwave::cli
