#ifndef HOSTWAVE_BINDINGS_CLI_REQUEST_OPTIONS_H_
#define HOSTWAVE_BINDINGS_CLI_REQUEST_OPTIONS_H_

#include "cli/command.h"
#include "hostwave/request.h"

namespace hostwave::cli {

// Flags that several commands share. MakeRequest reads what they fill in.
Options SelectionOptions(RequestFlags& flags);
// Includes the two below.
Options PolicyOptions(RequestFlags& flags);
Option PolicyFileOption(RequestFlags& flags);
Option NowOption(RequestFlags& flags);

// The positional argument PLAN.
Option PlanArgument(std::string& path);

}  // namespace hostwave::cli

#endif  // HOSTWAVE_BINDINGS_CLI_REQUEST_OPTIONS_H_
