// The commands that list: nodes and pods.

#include <memory>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "base/table.h"
#include "base/text.h"
#include "base/times.h"
#include "cli/command.h"
#include "cli/input.h"
#include "cli/request_options.h"
#include "hostwave/ledger.h"
#include "hostwave/load.h"
#include "hostwave/report.h"
#include "hostwave/select.h"

namespace hostwave::cli {
namespace {

struct ListingArguments {
  Input input;
  RequestFlags flags;
  std::string fits;
  std::string format;
};

// Prints the reason if the selection is empty.
absl::StatusOr<NodeSet> SelectNodes(const Fleet& fleet,
                                    const v1::PlanRequest& request) {
  const absl::Time now = FromProto(request.now());
  HOSTWAVE_ASSIGN_OR_RETURN(NodeSet nodes,
                            Select(fleet, request.selection(), now));
  if (nodes.empty()) PrintDiagnostic(WhyEmpty(fleet, request.selection(), now));
  return nodes;
}

std::string FormatNames(const Fleet& fleet, const NodeSet& nodes) {
  std::string names;
  for (const NodeId id : fleet.SortedByName(nodes)) {
    absl::StrAppend(&names, EscapeControls(fleet.node(id).name), "\n");
  }
  return names;
}

absl::StatusOr<ExitStatus> RunNodes(const ListingArguments& args) {
  HOSTWAVE_ASSIGN_OR_RETURN(const v1::PlanRequest request,
                            MakeRequest(args.flags, absl::Now()));
  std::optional<Pod> pod;
  if (!args.fits.empty()) {
    HOSTWAVE_ASSIGN_OR_RETURN(pod, LoadPod(args.fits));
  }
  HOSTWAVE_ASSIGN_OR_RETURN(const Fleet* fleet, LoadInput(args.input));
  HOSTWAVE_ASSIGN_OR_RETURN(NodeSet nodes, SelectNodes(*fleet, request));
  if (pod.has_value() && !nodes.empty()) {
    const std::string selected = FormatCount(nodes.size(), "selected node");
    nodes &= NodeQuery::Fits(*pod).Run(*fleet);
    if (nodes.empty()) {
      PrintDiagnostic(
          absl::StrCat("Of the ", selected,
                       ", none has labels and taints that admit the pod in ",
                       args.fits, "."));
    }
  }
  HOSTWAVE_RETURN_IF_ERROR(
      args.format == "name" ? Print(FormatNames(*fleet, nodes))
                            : PrintAs(args.format, ListNodes(*fleet, nodes)));
  return ExitStatus::kYes;
}

absl::StatusOr<ExitStatus> RunPods(const ListingArguments& args) {
  HOSTWAVE_ASSIGN_OR_RETURN(const v1::PlanRequest request,
                            MakeRequest(args.flags, absl::Now()));
  HOSTWAVE_ASSIGN_OR_RETURN(const Fleet* fleet, LoadInput(args.input));
  // With no filter, pods count even if their nodes are not in the input.
  std::optional<NodeSet> nodes;
  if (request.selection().ByteSizeLong() > 0) {
    HOSTWAVE_ASSIGN_OR_RETURN(nodes, SelectNodes(*fleet, request));
  }
  if (fleet->pod_id_limit() == 0) {
    PrintDiagnostic(
        "The input has no pods. This has them: "
        "kubectl get nodes,pods,pdb,pv -A -o json");
  }
  HOSTWAVE_ASSIGN_OR_RETURN(
      const v1::PodList pods,
      ListPods(*fleet, nodes ? &*nodes : nullptr, request.policy()));
  HOSTWAVE_RETURN_IF_ERROR(PrintAs(args.format, pods));
  return ExitStatus::kYes;
}

}  // namespace

Command NodesCommand() {
  const auto args = std::make_shared<ListingArguments>();
  return {
      .name = "nodes",
      .summary = "List the nodes that match",
      .examples = R"(  hostwave nodes -f fleet.json --accelerators
  hostwave nodes -f fleet.json --pool train --due-within 14d -o name
  hostwave nodes -f fleet.json -l 'cloud.google.com/gke-accelerator in (nvidia-l4)'
  kubectl get nodes -o json | hostwave nodes -f - --fits pod.yaml)",
      .options = Join(
          {{FormatOption(args->format, {"table", "name", "json"}),
            {"--fits", "FILE",
             "Only nodes whose labels and taints admit this pod", &args->fits},
            NowOption(args->flags)},
           InputOptions(args->input),
           SelectionOptions(args->flags)}),
      .run = [args] { return RunNodes(*args); }};
}

Command PodsCommand() {
  const auto args = std::make_shared<ListingArguments>();
  return {
      .name = "pods",
      .summary = "List pods, and what would stop a drain now",
      .examples = R"(  hostwave pods -f fleet.json --accelerators
  hostwave pods -f fleet.json -o json | jq '.pods[] | select(.evictable | not)')",
      .options = Join({{FormatOption(args->format, {"table", "json"}),
                        PolicyFileOption(args->flags), NowOption(args->flags)},
                       InputOptions(args->input),
                       SelectionOptions(args->flags)}),
      .run = [args] { return RunPods(*args); }};
}

}  // namespace hostwave::cli
