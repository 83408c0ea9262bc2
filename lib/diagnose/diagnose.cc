#include "hostwave/diagnose.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "base/times.h"
#include "diagnose/clues.h"
#include "diagnose/coverage.h"
#include "diagnose/fixes.h"
#include "diagnose/queries.h"
#include "diagnose/rule.h"
#include "diagnose/subject.h"

namespace hostwave {
namespace {

using v1::Clue;
using v1::Diagnosis;
using Clues = std::vector<Clue>;
using Source = v1::EvidenceSource;

constexpr size_t kMaxTimelineLength = 12;
// A cause may be recorded this long after its effect.
constexpr absl::Duration kRecordingDelay = absl::Minutes(5);

// The inputs and intermediate results of a diagnosis.
struct DiagnosisState {
  const Fleet& fleet;
  const v1::DiagnosisRequest& request;  // Resolved.
  const Subject& subject;
  const Coverage& coverage;
  // The subject's pending events, soonest first.
  Clues scheduled;
  // The clues by their Relevance, each list in a deterministic order.
  Clues direct;
  Clues possible;
  const Clue* root = nullptr;
  // A maintenance that may have affected the subject.
  const Clue* candidate = nullptr;
  // A node loss of another cause that may have affected the subject.
  const Clue* other_loss = nullptr;

  bool IsBeforeWindow(const Clue& clue) const {
    return GetEnd(clue) < GetWindowStart(request);
  }
};

Clues ListScheduledClues(const Fleet& fleet, const Subject& subject,
                         absl::Time now) {
  Clues clues;
  for (const NodeId id : fleet.SortedByName(subject.nodes())) {
    const Node& node = fleet.node(id);
    if (!node.pending()) continue;
    const absl::Time start = node.maintenance->start;
    const bool has_date = start != absl::InfiniteFuture();
    clues.push_back(MakeClue(Source::NODES, Clue::NONE,
                             has_date ? "maintenance is scheduled to start"
                                      : "maintenance is pending, with no date",
                             has_date ? start : now));
    clues.back().set_node(node.name);
  }
  std::ranges::stable_sort(clues, {}, GetStart);
  return clues;
}

absl::Time GetNearestTime(const Clue& clue, absl::Time time) {
  return std::max(GetStart(clue), std::min(time, GetEnd(clue)));
}

bool HasNoCause(const Clue& clue) { return clue.cause() == Clue::NONE; }

// A cause can lead to those of a higher rank.
int GetCauseRank(const Clue& clue) {
  return MayBeUpgrade(clue) ? 2 * Clue::UPGRADE + 1 : 2 * clue.cause();
}

// Makes pool operations direct clues if a direct clue shows that the subject
// was disrupted, and no host maintenance could explain that instead.
void PromotePoolOperations(DiagnosisState& state) {
  const auto is_maintenance = [](const Clue& clue) {
    return clue.cause() == Clue::HOST_MAINTENANCE && !MayBeUpgrade(clue);
  };
  if (std::ranges::any_of(state.possible, is_maintenance)) return;
  const auto shows_disruption = [](const Clue& clue) {
    return MayBeUpgrade(clue) ||
           (clue.source() == Source::NODES && clue.cause() == Clue::NONE) ||
           (clue.source() == Source::PODS && clue.cause() == Clue::OTHER);
  };
  if (std::ranges::none_of(state.direct, shows_disruption)) return;
  std::erase_if(state.possible, [&](const Clue& clue) {
    if (IsOperation(clue)) state.direct.push_back(clue);
    return IsOperation(clue);
  });
}

// Adds `clue`, a maintenance before the window, if its node may still have been
// down at the time of the disruption.
void AddEarlierOutage(const Clue& clue, DiagnosisState& state) {
  const Fleet& fleet = state.fleet;
  const absl::Time time = FromProto(state.request.time());
  const std::optional<NodeId> id = fleet.FindNode(clue.node());
  const Node* node = id ? &fleet.node(*id) : nullptr;
  const bool is_readiness_known = node != nullptr &&
                                  node->ready_changed <= time &&
                                  fleet.facts().captured.value_or(time) >= time;
  if (is_readiness_known && node->ready) return;
  if (is_readiness_known &&
      node->ready_changed <= GetEnd(clue) + kRecordingDelay) {
    state.direct.push_back(clue);
  } else if (time - GetStart(clue) <= kMaxHostOutage) {
    state.possible.push_back(clue);
  }
}

// Keeps the relevant clues within the window. If no direct one has a cause,
// adds earlier maintenance that may overlap the window.
void FilterEvidence(const v1::Evidence& evidence, DiagnosisState& state) {
  const Subject& subject = state.subject;
  Clues clues = CollectFleetClues(state.fleet, subject.pods(),
                                  FromProto(state.request.now()));
  clues.append_range(evidence.clues());
  std::erase_if(clues, [&state](const Clue& clue) {
    return GetStart(clue) > GetWindowEnd(state.request) ||
           (state.IsBeforeWindow(clue) &&
            clue.cause() != Clue::HOST_MAINTENANCE);
  });
  std::ranges::sort(clues, {}, [](const Clue& clue) {
    return std::tuple(
        GetStart(clue), clue.source(), clue.cause(), GetEnd(clue),
        std::tie(clue.text(), clue.pool(), clue.node(), clue.pod()));
  });
  // A per-pool metric is redundant if a per-node metric has the same text.
  std::set<std::string> node_metric_texts;
  for (const Clue& clue : clues) {
    if (clue.source() == Source::METRICS && !clue.node().empty() &&
        !state.IsBeforeWindow(clue))
      node_metric_texts.insert(clue.text());
  }
  Clues earlier;
  for (Clue& clue : clues) {
    Relevance relevance = subject.GetRelevance(clue);
    // It shows that the VM stopped, but not why.
    if (relevance == Relevance::kDirect && subject.IsStandardVmPreemption(clue))
      relevance = Relevance::kPossible;
    if (state.IsBeforeWindow(clue)) {
      if (relevance == Relevance::kDirect && !clue.node().empty())
        earlier.push_back(std::move(clue));
    } else if (relevance == Relevance::kDirect) {
      state.direct.push_back(std::move(clue));
    } else if (relevance == Relevance::kPossible &&
               clue.cause() != Clue::NONE &&
               !(clue.node().empty() &&
                 node_metric_texts.contains(clue.text()))) {
      state.possible.push_back(std::move(clue));
    }
  }
  if (!state.coverage.failed) PromotePoolOperations(state);
  if (std::ranges::all_of(state.direct, HasNoCause)) {
    for (const Clue& clue : earlier) AddEarlierOutage(clue, state);
  }
}

// The clue nearest to `time` that has a cause and matches `predicate`, or null.
const Clue* FindNearestCause(const Clues& clues, absl::Time time,
                             absl::FunctionRef<bool(const Clue&)> predicate) {
  const auto get_distance = [time](const Clue& clue) {
    return absl::AbsDuration(GetNearestTime(clue, time) - time);
  };
  auto causes = clues | std::views::filter(std::not_fn(HasNoCause)) |
                std::views::filter(predicate);
  const auto nearest = std::ranges::min_element(causes, {}, get_distance);
  return nearest == causes.end() ? nullptr : &*nearest;
}

// Starts at the clue nearest to `time`, and returns the lowest-ranked cause
// that could have led to it. Null if no clue has a cause.
const Clue* FindRootCause(const Clues& clues, absl::Time time) {
  const Clue* root =
      FindNearestCause(clues, time, [](const Clue&) { return true; });
  if (root == nullptr) return nullptr;
  // A drain precedes the VM's stop, and the metrics record only the stop.
  const Clue* stop = FindNearestCause(clues, time, std::not_fn(IsSymptom));
  if (IsSymptom(*root) && stop != nullptr &&
      (root->cause() == Clue::OTHER || stop->source() == Source::METRICS)) {
    root = stop;
  }
  const absl::Time latest = GetNearestTime(*root, time) + kRecordingDelay;
  const auto get_rank = [](const Clue& clue) {
    return std::pair(IsSymptom(clue), GetCauseRank(clue));
  };
  for (const Clue& clue : clues) {
    if (clue.cause() == Clue::NONE || GetStart(clue) > latest) continue;
    if (get_rank(clue) < get_rank(*root)) root = &clue;
  }
  return root;
}

void FindCauses(DiagnosisState& state) {
  const absl::Time time = FromProto(state.request.time());
  state.root = FindRootCause(state.direct, time);
  state.candidate =
      FindNearestCause(state.possible, time, [&](const Clue& clue) {
        return clue.cause() == Clue::HOST_MAINTENANCE ||
               state.subject.IsStandardVmPreemption(clue);
      });
  if (state.candidate != nullptr) return;
  state.other_loss = FindNearestCause(
      state.possible, time,
      [](const Clue& clue) { return clue.cause() != Clue::OUT_OF_MEMORY; });
  // A job also crashes when it loses a peer.
  if (state.coverage.complete && state.other_loss != nullptr &&
      state.root != nullptr && IsSymptom(*state.root)) {
    state.root = nullptr;
  }
}

Diagnosis::Verdict ComputeVerdict(const DiagnosisState& state) {
  if (state.root != nullptr && state.root->cause() == Clue::HOST_MAINTENANCE) {
    return Diagnosis::CAUSED_BY_MAINTENANCE;
  }
  const bool is_ruled_out =
      state.coverage.complete && state.candidate == nullptr;
  if (state.root != nullptr && (is_ruled_out || !IsSymptom(*state.root))) {
    return Diagnosis::ANOTHER_CAUSE;
  }
  if (state.candidate || state.root || state.coverage.failed)
    return Diagnosis::CANNOT_TELL;
  if (!state.scheduled.empty()) return Diagnosis::MAINTENANCE_COMING;
  return is_ruled_out ? Diagnosis::RULED_OUT : Diagnosis::CANNOT_TELL;
}

std::string FormatClueObject(const Clue& clue) {
  if (!clue.pod().empty()) return "pod " + clue.pod();
  if (!clue.node().empty()) return "node " + clue.node();
  return clue.pool().empty() ? "some node" : "pool " + clue.pool();
}

std::string FormatCitation(const Clue& clue) {
  return absl::StrCat("(", FormatClueObject(clue), ", ",
                      FormatTimestamp(GetStart(clue)), ": ", clue.text(), ")");
}

absl::string_view FormatCause(Clue::Cause cause) {
  switch (cause) {
    case Clue::HOST_ERROR:
      return "A host error";
    case Clue::PREEMPTION:
      return "A preemption";
    case Clue::HOST_MAINTENANCE:
      return "Host maintenance";
    case Clue::UPGRADE:
      return "A node upgrade";
    case Clue::AUTO_REPAIR:
      return "An automatic repair";
    case Clue::OUT_OF_MEMORY:
      return "An out-of-memory kill";
    case Clue::APPLICATION:
      return "The application's own failure";
    default:
      return "Something other than host maintenance";
  }
}

// Merges the clues with equal source and text. Beyond kMaxTimelineLength, those
// with no cause are dropped first.
Clues BuildTimeline(const DiagnosisState& state) {
  const Clues& scheduled = state.scheduled;
  Clues lines;
  for (const Clues* clues : {&state.direct, &state.possible, &scheduled}) {
    std::map<std::pair<int, std::string>,
             std::pair<size_t, std::set<std::string>>>
        merged;
    for (const Clue& clue : *clues) {
      auto& [line, objects] = merged[{clue.source(), clue.text()}];
      if (objects.empty()) {
        line = lines.size();
        lines.push_back(clue);
      }
      objects.insert(FormatClueObject(clue));
      lines[line].set_others(static_cast<int>(objects.size()) - 1);
    }
  }
  std::ranges::stable_sort(lines, {}, [&](const Clue& line) {
    if (state.root && line.cause() == state.root->cause()) return 0;
    if (!scheduled.empty() && line.text() == scheduled.front().text()) return 1;
    return line.cause() == Clue::NONE ? 3 : 2;
  });
  lines.resize(std::min(lines.size(), kMaxTimelineLength));
  std::ranges::stable_sort(lines, {}, GetStart);
  return lines;
}

std::string FormatDiagnosisSummary(const DiagnosisState& state,
                                   Diagnosis::Verdict verdict) {
  const std::string subject = state.subject.FormatName();
  if (verdict == Diagnosis::CAUSED_BY_MAINTENANCE ||
      verdict == Diagnosis::ANOTHER_CAUSE) {
    return absl::StrCat(
        FormatCause(state.root->cause()), " disrupted ", subject, " ",
        FormatCitation(*state.root), ".",
        MayBeUpgrade(*state.root)
            ? " That is based on the metrics, which count a node "
              "upgrade in the same way."
            : "");
  }
  if (state.candidate != nullptr) {
    const std::string citation = FormatCitation(*state.candidate);
    if (state.IsBeforeWindow(*state.candidate)) {
      return "A maintenance began earlier " + citation +
             ", and the input does not show that the node was back by then.";
    }
    if (state.candidate->cause() == Clue::PREEMPTION) {
      return absl::StrCat(
          "Google recorded a preemption ", citation,
          ", but of a VM that is not Spot. A host maintenance can be recorded "
          "that way, so it is not ruled out for ",
          subject, ".");
    }
    return absl::StrCat("There was maintenance at the time ", citation,
                        ", but the input does not show whether it affected ",
                        subject, ".");
  }
  if (!state.coverage.complete) {
    return "Nothing that was read shows maintenance of " + subject +
           " at the time, but it takes both the audit log and the metrics to "
           "rule it out.";
  }
  std::string summary =
      "Host maintenance did not disrupt " + subject +
      ": the audit log and the metrics cover the time, and show none.";
  if (!state.subject.found())
    summary +=
        " The input does not show it, so check that it belongs to this "
        "cluster.";
  if (state.other_loss == nullptr) return summary;
  return absl::StrCat(summary, " ", FormatCause(state.other_loss->cause()),
                      " may have affected it ",
                      FormatCitation(*state.other_loss), ".");
}

std::string FormatNextSteps(const DiagnosisState& state,
                            const Diagnosis& diagnosis) {
  const std::string plan = state.scheduled.empty() ? "" : "hostwave plan";
  const Clue* clue = state.candidate ? state.candidate : state.other_loss;
  std::string follow_up;
  if (diagnosis.cause() == Clue::NONE && clue && !clue->node().empty()) {
    if (state.IsBeforeWindow(*clue)) {
      follow_up = FormatAdvice("For that maintenance, ask again with --time=",
                               FormatTimestamp(GetStart(*clue)));
    } else if (clue->node() != state.request.node()) {
      follow_up = FormatAdvice("If it ran on that node, ask again with ",
                               ShellQuote("--node=" + clue->node()));
    }
  }
  if (diagnosis.verdict() != Diagnosis::RULED_OUT &&
      diagnosis.cause() != Clue::APPLICATION &&
      diagnosis.cause() != Clue::OUT_OF_MEMORY) {
    return JoinLines({follow_up, plan});
  }
  std::string pod = state.root ? state.root->pod() : "";
  if (pod.empty() && !state.request.workload().empty()) {
    for (const PodId id : state.subject.pods()) {
      const std::string name = QualifyName(state.fleet.pod(id));
      if (pod.empty() || name < pod) pod = name;
    }
  }
  const std::string advice = FormatAdvice(
      "Look at the application: its last logs, CUDA or XLA errors, and its "
      "memory limits.");
  if (pod.empty()) return JoinLines({follow_up, advice, plan});
  const std::string ns = pod.substr(0, pod.find('/'));
  const std::string name = "pod" + pod.substr(ns.size());
  const std::string logs =
      FormatKubectl(ns, {"logs", name, "--all-containers"});
  return JoinLines({follow_up, advice, FormatKubectl(ns, {"describe", name}),
                    absl::StrCat(logs, " --previous || ", logs), plan});
}

void AddAffectedNodes(const DiagnosisState& state, Diagnosis& diagnosis) {
  const bool is_upcoming = diagnosis.verdict() == Diagnosis::MAINTENANCE_COMING;
  if (!is_upcoming && diagnosis.cause() == Clue::NONE) return;
  std::set<std::string> names;
  for (const Clue& clue : is_upcoming ? state.scheduled : state.direct) {
    const bool has_same_cause =
        clue.cause() == diagnosis.cause() ||
        (diagnosis.cause() == Clue::UPGRADE && MayBeUpgrade(clue));
    if (has_same_cause && !clue.node().empty()) names.insert(clue.node());
  }
  diagnosis.mutable_nodes()->Add(names.begin(), names.end());
}

}  // namespace

absl::StatusOr<Diagnosis> Diagnose(const Fleet& fleet,
                                   const v1::DiagnosisRequest& request,
                                   const v1::Evidence& evidence) {
  Diagnosis diagnosis;
  HOSTWAVE_ASSIGN_OR_RETURN(*diagnosis.mutable_request(),
                            ResolveRequest(fleet, request));
  const v1::DiagnosisRequest& resolved = diagnosis.request();
  const absl::Time now = FromProto(resolved.now());
  HOSTWAVE_ASSIGN_OR_RETURN(const Rules rules, Rules::Compile({}));
  HOSTWAVE_ASSIGN_OR_RETURN(const Subject subject,
                            Subject::Find(fleet, rules, resolved, evidence));

  const Coverage coverage = ComputeCoverage(fleet, resolved, evidence);
  DiagnosisState state = {fleet, resolved, subject, coverage,
                          ListScheduledClues(fleet, subject, now)};
  FilterEvidence(evidence, state);
  FindCauses(state);

  const Diagnosis::Verdict verdict = ComputeVerdict(state);
  diagnosis.set_verdict(verdict);
  if (state.root && verdict != Diagnosis::CANNOT_TELL)
    diagnosis.set_cause(state.root->cause());
  diagnosis.set_summary(FormatDiagnosisSummary(state, verdict));
  if (!state.scheduled.empty()) {
    absl::StrAppend(diagnosis.mutable_summary(), " Maintenance is pending on ",
                    FormatCount(std::ssize(state.scheduled), "node"), ".");
  }
  diagnosis.set_next(FormatNextSteps(state, diagnosis));
  AddAffectedNodes(state, diagnosis);
  const Clues timeline = BuildTimeline(state);
  diagnosis.mutable_timeline()->Add(timeline.begin(), timeline.end());
  diagnosis.mutable_gaps()->Add(coverage.gaps.begin(), coverage.gaps.end());
  if (verdict == Diagnosis::CAUSED_BY_MAINTENANCE || !state.scheduled.empty()) {
    const auto protections =
        EvaluateProtections(CheckContext(fleet, rules, now), subject.nodes());
    diagnosis.mutable_protections()->Add(protections.begin(),
                                         protections.end());
    for (std::string& query : BuildTrackingQueries(resolved))
      diagnosis.add_queries(std::move(query));
  }
  return diagnosis;
}

}  // namespace hostwave
