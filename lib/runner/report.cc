#include "runner/report.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "base/times.h"
#include "hostwave/run.h"
#include "runner/format.h"
#include "runner/records.h"
#include "workload/job_name.h"

namespace hostwave {
namespace {

using Step = v1::UpgradeProgress;

void FillHoldings(v1::RunReport& report) {
  std::set<std::string> cordoned, marked, jobs, pools;
  for (const v1::Unit& unit : report.units()) {
    for (const v1::NodeProgress& node : unit.nodes()) {
      if (run::IsHeld(unit) &&
          (!unit.in_service() ||
           run::IsCordonedForRebalance(unit, node.name()))) {
        cordoned.insert(node.name());
      } else if (unit.marked()) {
        marked.insert(node.name());
      }
    }
    for (const v1::WorkloadRef& job : unit.jobs())
      jobs.insert(FormatJobName(job));
    for (const Step& state : unit.upgrades()) {
      if (state.upgrade().method() != v1::Upgrade::RECREATE &&
          !state.upgrade().keeps_settings() &&
          state.step() >= Step::SET_SURGE && state.step() != Step::DONE) {
        pools.insert(state.upgrade().pool());
      }
    }
  }
  v1::Holdings& held = *report.mutable_held();
  held.mutable_cordoned_nodes()->Add(cordoned.begin(), cordoned.end());
  held.mutable_marked_nodes()->Add(marked.begin(), marked.end());
  held.mutable_suspended_jobs()->Add(jobs.begin(), jobs.end());
  held.mutable_changed_pools()->Add(pools.begin(), pools.end());
}

void AddIrrevocableChanges(const v1::Unit& unit, v1::RunReport& report) {
  const auto add_change = [&](const auto&... parts) {
    report.add_irrevocable(absl::StrCat(parts...));
  };
  std::vector<std::string> triggered;
  for (const v1::NodeProgress& node : unit.nodes()) {
    if (node.triggered()) triggered.push_back(node.name());
  }
  if (!triggered.empty() &&
      (unit.phase() <= v1::Unit::AWAY || unit.outcome() == v1::Unit::ABORTED))
    add_change("The maintenance of ", FormatList(triggered, 10),
               " has been started.");
  for (const Step& state : unit.upgrades()) {
    const std::string& pool = state.upgrade().pool();
    if (state.step() == Step::UPGRADE) {
      add_change("GKE is upgrading pool ", pool, ".");
    } else if (state.step() == Step::CREATE_TRIAL ||
               state.step() == Step::DELETE_TRIAL) {
      add_change("An empty trial copy of pool ", pool,
                 " may exist; resume or abort the run to delete it.");
    } else if (state.step() == Step::DELETE || state.step() == Step::CREATE) {
      add_change(
          "Pool ", pool,
          state.step() == Step::DELETE ? " may have been" : " has been",
          " deleted. Its definition is saved; resume the run to create it "
          "again.");
    }
  }
}

double ComputeLostHours(const v1::Unit& unit, absl::Time now) {
  if (!unit.has_start()) return 0;
  double accelerators = 0;
  for (const v1::NodeProgress& node : unit.nodes()) {
    accelerators += node.physical_accelerators() > 0
                        ? node.physical_accelerators()
                        : node.allocatable_accelerators();
  }
  if (unit.in_service() && unit.nodes_size() > 0) {
    accelerators *=
        std::min(1.0, 1.0 * unit.upgrades(0).upgrade().max_unavailable() /
                          unit.nodes_size());
  }
  const absl::Time end = unit.has_end() ? FromProto(unit.end()) : now;
  return accelerators * absl::ToDoubleHours(end - FromProto(unit.start()));
}

// Units in flight take as long as planned. Those that wait are as far behind
// the plan, or ahead of it, as the last one that started.
absl::Time EstimateEnd(const v1::RunReport& report) {
  const absl::Time now = FromProto(report.end());
  absl::Time end = now;
  absl::Time last_start = absl::InfinitePast();
  absl::Duration delay;
  absl::Time first_waiting = absl::InfiniteFuture();
  absl::Time last_waiting = absl::InfinitePast();
  for (const v1::Unit& unit : report.units()) {
    const absl::Time planned = FromProto(unit.planned_start());
    if (unit.phase() == v1::Unit::WAITING) {
      first_waiting = std::min(first_waiting, planned);
      last_waiting = std::max(last_waiting, FromProto(unit.planned_end()));
    }
    if (!unit.has_start()) continue;
    const absl::Time start = FromProto(unit.start());
    if (start >= last_start) {
      last_start = start;
      delay = start - planned;
    }
    if (run::IsHeld(unit))
      end = std::max(end, FromProto(unit.planned_end()) + (start - planned));
  }
  return std::max(end, last_waiting + std::max(delay, now - first_waiting));
}

std::string FormatSummary(const v1::RunReport& report,
                          const std::string& end_reason) {
  std::map<v1::Unit::Outcome, int> outcomes;
  const v1::Unit* failure = nullptr;
  std::set<std::string> reverts;
  for (const v1::Unit& unit : report.units()) {
    reverts.insert(unit.reverted_suspensions().begin(),
                   unit.reverted_suspensions().end());
    if (unit.outcome() == v1::Unit::FAILED && failure == nullptr)
      failure = &unit;
    if (unit.phase() == v1::Unit::DONE) ++outcomes[unit.outcome()];
  }
  const int aborted = outcomes[v1::Unit::ABORTED];
  std::string text = absl::StrCat(
      report.state() == v1::RUN_SUCCEEDED ? "Finished"
      : report.state() == v1::RUN_FAILED  ? "Failed"
      : report.state() == v1::RUN_ABORTED ? "Aborted"
                                          : "Unfinished",
      report.late() ? ", late" : "", ": ", report.units_done() - aborted,
      " of ", FormatCount(report.units_size(), "unit"), " done in ",
      FormatShortDuration(FromProto(report.end()) - FromProto(report.start())));
  for (const auto& [outcome, count] : outcomes) {
    if (outcome == v1::Unit::SUCCEEDED || outcome == v1::Unit::ABORTED)
      continue;
    absl::StrAppend(&text, "; ",
                    run::FormatEnumName(v1::Unit::Outcome_Name(outcome)), ": ",
                    count);
  }
  if (failure != nullptr) {
    absl::StrAppend(&text, "; ", report.units_failed(), " failed (",
                    failure->id(), ": ", failure->message(), ")");
  }
  if (!reverts.empty()) absl::StrAppend(&text, "; ", FormatList(reverts));
  if (!end_reason.empty()) absl::StrAppend(&text, "; ", end_reason);
  if (const int held = report.held().cordoned_nodes_size(); held > 0) {
    absl::StrAppend(&text, "; ", FormatCount(held, "node"), " still held");
  }
  return absl::StrCat(text, ".");
}

}  // namespace

void run::WriteResult(v1::RunReport& report) {
  report.set_ok(report.state() == v1::RUN_SUCCEEDED && !report.late());
  const auto add_failure = [&](const auto&... parts) {
    report.set_ok(false);
    absl::StrAppend(report.mutable_summary(), " ", parts..., ".");
  };
  const v1::Audit& audit = report.audit();
  if (const int count = report.blocked_node_count(); count > 0)
    add_failure("The plan leaves ", FormatCount(count, "due node"), " blocked");
  std::vector<std::string> below_floor;
  for (const v1::Availability& entry : audit.availability()) {
    if (entry.lowest_available() >= entry.floor()) continue;
    below_floor.push_back(absl::StrCat(entry.name(), " fell to ",
                                       entry.lowest_available(),
                                       ", under its floor of ", entry.floor()));
  }
  if (!below_floor.empty()) add_failure(FormatList(below_floor));
  if (audit.pods_killed() > 0)
    add_failure(FormatCount(audit.pods_killed(), "pod"),
                " went down with a host");
  std::set<std::string> stopped_jobs;
  for (const v1::Unit& unit : report.units()) {
    for (const v1::StoppedJob& job : unit.stopped_jobs()) {
      if (job.resumed()) stopped_jobs.insert(FormatJobName(job.job()));
    }
  }
  if (!stopped_jobs.empty())
    add_failure("Resumed, but not running again: ", FormatList(stopped_jobs));
  if (!audit.broken_budgets().empty())
    add_failure("It broke ", FormatList(audit.broken_budgets()));
  if (!audit.violations().empty())
    add_failure("It ", FormatList(audit.violations()));
}

v1::RunReport run::DescribeProgress(const v1::Progress& stored) {
  v1::Progress progress = stored;
  run::CompactProgress(progress);
  v1::RunReport report;
  report.set_run(progress.run());
  report.set_state(progress.state());
  *report.mutable_start() = progress.start();
  *report.mutable_end() = progress.updated();
  report.set_blocked_node_count(progress.blocked_node_count());
  v1::Audit& audit = *report.mutable_audit();
  audit.set_pods_killed(progress.pods_killed());
  audit.mutable_availability()->Swap(progress.mutable_availability());
  for (v1::Unit& unit : *progress.mutable_units()) {
    if (unit.outcome() != v1::Unit::SUPERSEDED || !unit.stopped_jobs().empty())
      *report.add_units() = std::move(unit);
  }
  std::stable_sort(report.mutable_units()->pointer_begin(),
                   report.mutable_units()->pointer_end(),
                   [](const v1::Unit* a, const v1::Unit* b) {
                     return FromProto(a->planned_start()) <
                            FromProto(b->planned_start());
                   });
  for (v1::Unit& unit : *report.mutable_units()) {
    for (Step& state : *unit.mutable_upgrades()) {
      // It is shown only where someone may have to create the pool by hand.
      if (unit.outcome() != v1::Unit::FAILED || state.step() != Step::CREATE) {
        state.clear_definition();
      }
    }
    if (unit.outcome() == v1::Unit::FAILED) {
      report.set_units_failed(report.units_failed() + 1);
    } else if (unit.phase() == v1::Unit::DONE) {
      report.set_units_done(report.units_done() + 1);
    } else if (unit.phase() == v1::Unit::WAITING) {
      report.set_units_waiting(report.units_waiting() + 1);
    } else {
      report.set_units_in_flight(report.units_in_flight() + 1);
    }
    if (unit.late()) report.set_late(true);
    if (FromProto(unit.planned_end()) > FromProto(report.planned_end())) {
      *report.mutable_planned_end() = unit.planned_end();
    }
    audit.set_lost_accelerator_hours(
        audit.lost_accelerator_hours() +
        ComputeLostHours(unit, FromProto(report.end())));
    AddIrrevocableChanges(unit, report);
  }
  FillHoldings(report);
  if (report.state() == v1::RUN_UNFINISHED) {
    *report.mutable_estimated_end() = ToProto(EstimateEnd(report));
  }
  report.set_summary(FormatSummary(report, progress.why()));
  return report;
}

v1::RunReport MakeReport(const v1::Progress& progress) {
  v1::RunReport report = run::DescribeProgress(progress);
  run::WriteResult(report);
  return report;
}

}  // namespace hostwave
