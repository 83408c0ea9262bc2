#include <algorithm>
#include <map>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "diagnose/fixes.h"
#include "diagnose/rule.h"
#include "hostwave/select.h"

namespace hostwave {
namespace {

std::string FormatObject(const Pdb& pdb) {
  return "PodDisruptionBudget " + QualifyName(pdb);
}

std::string FormatDelete(const Pdb& pdb) {
  return FormatKubectl(pdb.ns, {"delete", "pdb/" + pdb.name});
}

// Kubernetes resyncs only one of a pod's PDBs when the pod changes. The other
// keeps a stale status, and refuses evictions, until it is modified.
std::string FormatResync(const Pdb& pdb) {
  const std::string name = "pdb/" + pdb.name;
  return JoinLines(
      {FormatAdvice("Have Kubernetes count the pods of ", pdb.name, " again."),
       FormatKubectl(pdb.ns,
                     {"annotate", "--overwrite", name, "hostwave/recount=1"}),
       FormatKubectl(pdb.ns, {"annotate", name, "hostwave/recount-"})});
}

// Also true for an operator's PDB that the policy overrides: a fix would remove
// its protection from every other drain too.
bool IsHandshake(const CheckContext& context, const Pdb& pdb) {
  return context.rules().IsHandshake(pdb) ||
         FindHandshakeRequirement(pdb) != nullptr;
}

// Whether maintenance of an accelerator host would have to evict the pod.
bool NeedsEviction(const CheckContext& context, PodId id) {
  if (context.workloads().pod(id).kind == PodKind::kIgnored) return false;
  const std::optional<NodeId> node = context.fleet().NodeOf(id);
  return node ? context.GetUnitId(*node) != kNone
              : context.workloads().pod(id).requests_accelerator;
}

struct PdbUsage {
  // The minimum disruptionsAllowed with which every accelerator node can drain:
  // 0, 1, or the number of its pods in one gang.
  int min_disruptions = 0;
  // It selects a pod of a Job or DaemonSet, which have no scale subresource.
  // For a custom resource, only the PDB's status shows that.
  bool is_unscalable = false;
};

// Indexed by PdbId.
std::vector<PdbUsage> ComputePdbUsage(const CheckContext& context) {
  std::vector<PdbUsage> usage(context.workloads().pdb_count());
  absl::flat_hash_map<std::pair<PdbId, GangId>, int> gang_sizes;
  for (const PodId id : context.fleet().pods()) {
    const PodClassification& pod = context.workloads().pod(id);
    const std::string& kind = context.fleet().pod(id).controller.kind;
    for (const PdbId pdb : pod.pdbs) {
      usage[pdb].is_unscalable |= kind == "Job" || kind == "DaemonSet";
      if (!NeedsEviction(context, id)) continue;
      const bool in_gang = pod.gang != kNone && !pod.terminating;
      const int count = in_gang ? ++gang_sizes[{pdb, pod.gang}] : 1;
      usage[pdb].min_disruptions = std::max(usage[pdb].min_disruptions, count);
    }
  }
  return usage;
}

std::string FormatSpecPatch(const Pdb& pdb, const std::string& fields) {
  return FormatKubectlPatch("pdb", pdb.ns, pdb.name,
                            R"({"spec":{)" + fields + "}}");
}

std::string FormatRelaxation(const Pdb& pdb, const PdbState& state,
                             int pod_count, int disruptions) {
  // Only an integer minAvailable works for owners with no scale subresource.
  const bool uses_min_available =
      state.failed || state.expected == 0 || CountsPods(pdb);
  const std::string spec =
      uses_min_available
          ? absl::StrCat(R"("maxUnavailable":null,"minAvailable":)",
                         std::max(0, pod_count - disruptions))
          : absl::StrCat(R"("minAvailable":null,"maxUnavailable":)",
                         disruptions);
  const std::string patch = FormatSpecPatch(pdb, spec);
  if (pod_count > disruptions) return patch;
  return JoinLines({FormatAdvice("This allows all its pods to be evicted. To "
                                 "keep some up, add replicas instead."),
                    patch});
}

std::string FormatRequirement(const Requirement& requirement) {
  using Op = Requirement::Op;
  const char* op = requirement.op == Op::kIn       ? "In"
                   : requirement.op == Op::kNotIn  ? "NotIn"
                   : requirement.op == Op::kExists ? "Exists"
                                                   : "DoesNotExist";
  const auto values = std::views::transform(requirement.values, QuoteJson);
  return absl::StrCat(R"({"key":)", QuoteJson(requirement.key),
                      R"(,"operator":")", op, R"(","values":[)",
                      absl::StrJoin(values, ","), "]}");
}

// A fix that makes PDBs `a` and `b` disjoint, and leaves each pod with one.
std::string FormatOverlapFix(const Workloads& workloads, PdbId a, PdbId b,
                             int shared_count) {
  if (workloads.CountSelected(a) < workloads.CountSelected(b)) std::swap(a, b);
  const Pdb& larger = workloads.pdb(a);
  const Pdb& smaller = workloads.pdb(b);
  if (shared_count < workloads.CountSelected(a) &&
      smaller.selector->size() == 1 &&
      smaller.selector->front().op == Requirement::Op::kIn) {
    auto requirements = *larger.selector;
    requirements.emplace_back(smaller.selector->front()).op =
        Requirement::Op::kNotIn;
    const auto terms = std::views::transform(requirements, FormatRequirement);
    const std::string spec =
        R"("selector":{"matchLabels":null,"matchExpressions":[)" +
        absl::StrJoin(terms, ",") + "]}";
    return JoinLines({FormatSpecPatch(larger, spec), FormatResync(smaller)});
  }
  if (shared_count == workloads.CountSelected(b)) {
    return JoinLines(
        {FormatAdvice(larger.name, " selects every pod that ", smaller.name,
                      " does. Keep the limit that you mean."),
         FormatDelete(smaller), FormatResync(larger)});
  }
  return FormatAdvice(
      "Change one of the selectors, so that no pod matches both:\n  ",
      FormatSelector(*larger.selector), "\n  ",
      FormatSelector(*smaller.selector),
      "\nThen annotate the other, so that Kubernetes counts its pods again.");
}

}  // namespace

RuleFindings CheckBlockingPdbs(const CheckContext& context) {
  const Workloads& workloads = context.workloads();
  const std::vector<PdbUsage> usage = ComputePdbUsage(context);
  RuleFindings findings;
  for (PdbId id(0); id < workloads.pdb_count(); ++id) {
    const Pdb& pdb = workloads.pdb(id);
    const int required = usage[id].min_disruptions;
    if (required == 0 || context.rules().IsOverridden(pdb) ||
        IsHandshake(context, pdb))
      continue;
    const PdbState state = workloads.GetPdbState(id);
    if (state.failed && !pdb.status && !usage[id].is_unscalable) continue;
    int pod_count = workloads.CountSelected(id);
    std::string reason =
        "Kubernetes cannot compute it, since its pods' owner has no scale";
    if (!state.failed && state.expected != 0) {
      pod_count = state.full_count;
      if (pod_count - state.desired >= required) continue;
      reason = absl::StrCat("It keeps ", state.desired, " of ",
                            FormatCount(pod_count, "pod"), " up");
      if (required > 1)
        absl::StrAppend(&reason, ", and ", required, " stop together");
    }
    reason +=
        ", so no drain can pass it. Google's maintenance will not wait for it.";
    findings.push_back({{FormatObject(pdb)},
                        reason,
                        FormatRelaxation(pdb, state, pod_count, required)});
  }
  return findings;
}

RuleFindings CheckOverlappingPdbs(const CheckContext& context) {
  struct Overlap {
    int pod_count = 0;
    bool blocks_drain = false;
  };
  const Workloads& workloads = context.workloads();
  std::map<std::pair<PdbId, PdbId>, Overlap> overlaps;
  for (const PodId id : context.fleet().pods()) {
    if (workloads.pod(id).pdbs.size() < 2) continue;
    auto pdbs = std::ranges::to<std::vector>(workloads.pod(id).pdbs);
    // A handshake PDB no longer selects the pod when it is evicted.
    std::erase_if(pdbs, [&](PdbId pdb) {
      return IsHandshake(context, workloads.pdb(pdb));
    });
    std::ranges::sort(pdbs);
    for (size_t i = 1; i < pdbs.size(); ++i) {
      Overlap& overlap = overlaps[{pdbs[0], pdbs[i]}];
      ++overlap.pod_count;
      overlap.blocks_drain |= NeedsEviction(context, id);
    }
  }
  RuleFindings findings;
  for (const auto& [pair, overlap] : overlaps) {
    if (!overlap.blocks_drain) continue;
    findings.push_back(
        {{FormatObject(workloads.pdb(pair.first)),
          FormatObject(workloads.pdb(pair.second))},
         absl::StrCat("Both select the same ",
                      FormatCount(overlap.pod_count, "pod"),
                      ", and the eviction API always refuses a pod that has "
                      "two budgets."),
         FormatOverlapFix(workloads, pair.first, pair.second,
                          overlap.pod_count)});
  }
  return findings;
}

RuleFindings CheckUnusedPdbs(const CheckContext& context) {
  const Workloads& workloads = context.workloads();
  const bool has_pods =
      !context.fleet().pods().empty() && !context.fleet().IsPartialDump();
  RuleFindings findings;
  for (PdbId id(0); id < workloads.pdb_count(); ++id) {
    const Pdb& pdb = workloads.pdb(id);
    // It selects no pod while the Slurm cluster is idle.
    if (IsHandshake(context, pdb)) continue;
    // The status also counts pods that are not in the input.
    const auto& status = pdb.status;
    const bool selects_nothing = status ? status->expected_pods == 0 &&
                                              status->current_healthy == 0 &&
                                              !status->sync_failed
                                        : has_pods;
    if (!selects_nothing || workloads.CountSelected(id) > 0) continue;
    findings.push_back(
        {{FormatObject(pdb)},
         absl::StrCat("It selects no pod", pdb.status ? "" : " in the input",
                      ", so whatever it was meant for has no protection."),
         JoinLines({pdb.selector
                        ? FormatAdvice("Correct its selector (",
                                       FormatSelector(*pdb.selector),
                                       ") or, if its workload is gone:")
                        : FormatAdvice("Give it a selector, or else:"),
                    FormatDelete(pdb)})});
  }
  return findings;
}

}  // namespace hostwave
