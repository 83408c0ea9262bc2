#include "cli/request_options.h"

#include <string>

namespace hostwave::cli {
namespace {

Options SetGroup(const std::string& group, Options options) {
  for (Option& option : options) option.group = group;
  return options;
}

}  // namespace

Options SelectionOptions(RequestFlags& flags) {
  return SetGroup(
      "Selection (a node must pass every filter)",
      {{.names = "-l,--selector",
        .value = "SELECTOR",
        .help = "A Kubernetes label selector",
        .target = &flags.selector,
        .may_be_empty = true},
       {"--pool", "POOL", "In this node pool, or any of several", &flags.pools},
       {"--zone", "ZONE", "In this zone, or any of several", &flags.zones},
       {"--node", "NAME", "This node, or any of several", &flags.nodes},
       {"--taint", "KEY[=VALUE][:EFFECT]", "With this taint", &flags.taints},
       {"--accelerators", "", "With GPUs or TPUs", &flags.accelerators},
       {"--pending", "", "With a maintenance event that has not begun",
        &flags.pending},
       {"--due-within", "SPAN",
        "Whose maintenance Google starts this soon, as in 14d",
        &flags.due_within}});
}

Options PolicyOptions(RequestFlags& flags) {
  return SetGroup(
      "Policy (flags outrank the file)",
      {{"--strategy",
        "auto|parallel|rolling",
        "One window, or waves; auto chooses for each pool",
        &flags.strategy,
        {"auto", "parallel", "rolling"}},
       {"--start", "TIME", "When the first wave may begin; default now",
        &flags.start},
       {"--deadline", "SPAN|TIME",
        "When all must be done: 48h, or 2027-03-01T22:00Z", &flags.deadline},
       {"--batch-size", "N", "The most nodes that may be down at once",
        &flags.batch_size},
       {"--upgrade-to", "VERSION",
        "Also upgrade the pools; auto is GKE's recommendation",
        &flags.upgrade_to},
       {"--assume-pending", "", "Plan nodes with no event as if they had one",
        &flags.assume_pending},
       NowOption(flags),
       PolicyFileOption(flags)});
}

Option PolicyFileOption(RequestFlags& flags) {
  return {"--policy", "FILE", "Floors, caps, windows and more, as YAML or JSON",
          &flags.policy_file};
}

Option NowOption(RequestFlags& flags) {
  return {"--now", "TIME", "Take this for the present time", &flags.now};
}

Option PlanArgument(std::string& path) {
  return {.names = "PLAN",
          .value = "FILE",
          .help = "A plan from `hostwave plan --out`; - is standard input",
          .target = &path,
          .required = true};
}

}  // namespace hostwave::cli
