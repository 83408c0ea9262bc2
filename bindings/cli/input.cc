#include "cli/input.h"

#include <utility>

#include "base/status.h"
#include "hostwave/load.h"

namespace hostwave::cli {

Options ClusterFlags(ClusterOptions& cluster) {
  cluster.warn = [](absl::string_view warning) {
    PrintDiagnostic(absl::StrCat("hostwave: ", warning));
  };
  return {{.names = "--kubeconfig",
           .value = "FILE",
           .help = "Default $KUBECONFIG, or ~/.kube/config",
           .target = &cluster.kubeconfig,
           .group = "Cluster"},
          {.names = "--context",
           .value = "NAME",
           .help = "Default the kubeconfig's current context",
           .target = &cluster.context,
           .group = "Cluster"}};
}

Options InputOptions(Input& input) {
  return Join({{{.names = "-f,--filename",
                 .value = "FILE",
                 .help = "A kubectl dump or a snapshot; - is standard input. "
                         "With none, the live cluster",
                 .target = &input.files,
                 .group = "Input"}},
               ClusterFlags(input.cluster)});
}

absl::StatusOr<const Fleet*> LoadInput(const Input& input) {
  HOSTWAVE_ASSIGN_OR_RETURN(
      Fleet fleet, input.files.empty() ? AddContext("reading the live cluster",
                                                    Snapshot(input.cluster))
                                       : LoadFleet(input.files));
  static auto* const kept = new Fleet;
  *kept = std::move(fleet);
  return kept;
}

}  // namespace hostwave::cli
