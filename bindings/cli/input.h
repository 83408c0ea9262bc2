#ifndef HOSTWAVE_BINDINGS_CLI_INPUT_H_
#define HOSTWAVE_BINDINGS_CLI_INPUT_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/command.h"
#include "hostwave/fleet.h"
#include "hostwave/gke.h"

namespace hostwave::cli {

// The source of a command's fleet: the files or, if there are none, the
// cluster.
struct Input {
  std::vector<std::string> files;
  ClusterOptions cluster;
};

// --kubeconfig and --context. It also sends warnings to standard error.
Options ClusterFlags(ClusterOptions& cluster);

Options InputOptions(Input& input);

// The fleet is never null and never freed: destroying a large one would only
// delay the exit.
absl::StatusOr<const Fleet*> LoadInput(const Input& input);

}  // namespace hostwave::cli

#endif  // HOSTWAVE_BINDINGS_CLI_INPUT_H_
