#include "report/sections.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <optional>
#include <ranges>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "base/times.h"

namespace hostwave {
namespace {

std::string FormatInputSize(const v1::Plan& plan) {
  const v1::Seen& seen = plan.seen();
  const std::string& cluster = plan.cluster().name();
  return absl::StrCat(
      FormatCount(seen.nodes(), "node"), ", ", FormatCount(seen.pods(), "pod"),
      " and ", FormatCount(seen.pdbs(), "PDB"), cluster.empty() ? "" : " in ",
      cluster, ". Selected ", seen.selected_nodes(), ", ", seen.pending_nodes(),
      " with maintenance pending.");
}

std::string FormatLimit(const v1::Plan& plan) {
  const int bound = plan.lower_bound_waves();
  std::string text =
      plan.waves_size() <= bound
          ? absl::StrCat("No plan has fewer than ", FormatCount(bound, "wave"))
          : absl::StrCat("This plan has ", plan.waves_size(),
                         " waves, and none can have fewer than ", bound);
  for (const v1::Budget& budget : plan.budgets()) {
    if (budget.name() != plan.limiting_budget()) continue;
    absl::StrAppend(&text, ": ", budget.name(), " allows ", budget.allowance(),
                    " at once, of ", budget.demand(), " that must go down");
  }
  return text + ".";
}

std::string FormatDeadline(const v1::Plan& plan, absl::Time deadline) {
  const absl::Duration slack = deadline - FromProto(plan.end());
  if (slack < absl::ZeroDuration()) {
    return absl::StrCat(FormatUtc(deadline), " UTC is missed by ",
                        FormatShortDuration(-slack), ".");
  }
  return absl::StrCat(FormatUtc(deadline), " UTC holds",
                      plan.blocked().empty() ? "" : " for what is planned",
                      ", with ", FormatShortDuration(slack), " to spare.");
}

std::string FormatSizing(const v1::Sizing& sizing) {
  const std::string runbook =
      sizing.maintenance_blocks() == 0
          ? "no 4 h block fits"
          : absl::StrCat(FormatCount(sizing.maintenance_blocks(), "block"),
                         " of 4 h, so batches of at least ",
                         sizing.min_batch_size());
  const std::string with_margins =
      sizing.waves_that_fit() == 0
          ? "no wave fits"
          : absl::StrCat(
                "time for ", FormatCount(sizing.waves_that_fit(), "wave"),
                ", so batches of at least ", sizing.needed_batch_size());
  return absl::StrCat("By the runbook: ", runbook,
                      ". With margins: ", with_margins, ".");
}

ReportEntry MakeRefusalEntry(const v1::Refusal& refusal) {
  ReportEntry entry = {.text = FormatSentence(refusal.message()),
                       .fix = FormatSentence(refusal.fix())};
  if (!refusal.nodes().empty()) {
    entry.subjects = absl::StrCat(FormatCount(refusal.nodes_size(), "node"),
                                  ": ", FormatList(refusal.nodes()), ".");
  }
  if (refusal.reason() == v1::GOOGLE_GOES_FIRST &&
      !refusal.workloads().empty()) {
    absl::StrAppend(&entry.subjects,
                    " At risk: ", FormatList(refusal.workloads()), ".");
  }
  return entry;
}

// Up to 4 pools by name; if there are more, the 2 largest.
std::string FormatWavePools(const v1::Wave& wave) {
  std::vector<v1::PoolCount> pools(std::from_range, wave.pools());
  const bool is_long = pools.size() > 4;
  if (is_long)
    std::ranges::stable_sort(pools, std::greater(), &v1::PoolCount::nodes);
  const auto format = [](const v1::PoolCount& pool) {
    return absl::StrCat(pool.pool().empty() ? "no pool" : pool.pool(), " (",
                        pool.nodes(), ")");
  };
  return FormatList(std::views::transform(pools, format), is_long ? 2 : 4);
}

// Tasks whose start depends on more than the schedule.
void AddSpecialTasks(const v1::Plan& plan, ReportEntries& entries) {
  std::vector<absl::string_view> fixed;
  std::vector<absl::string_view> idle;
  std::vector<absl::string_view> awaited;
  std::vector<absl::string_view> moved;
  for (const v1::Task& task : plan.tasks()) {
    if (task.kind() == v1::Task::AWAIT_MAINTENANCE)
      fixed.append_range(task.nodes());
    if (task.when_idle()) idle.append_range(task.nodes());
    awaited.append_range(task.waits_for());
    for (const v1::Move& move : task.moves()) moved.push_back(move.pod());
  }
  AddNames(
      entries, "Fixed", fixed, "node",
      " will go down at a time that Google has fixed, and be drained first.");
  AddNames(entries, "When idle", idle, "node",
           " will go when idle; the schedule gives the last safe time.");
  AddNames(entries, "Waits for", awaited, "pod", " that may not be stopped.");
  AddNames(entries, "Moves", moved, "pod",
           " will first move to free capacity on other nodes.");
}

void AddWorkloads(const v1::Plan& plan, int max_count, ReportEntries& entries) {
  // Workload names by outage duration in minutes, longest first.
  using Outages =
      std::map<double, std::vector<absl::string_view>, std::greater<>>;
  Outages jobs;
  Outages single_replicas;
  Outages others;
  std::vector<absl::string_view> data_loss_names;
  for (const v1::WorkloadImpact& workload : plan.workloads()) {
    if (workload.loses_data()) data_loss_names.push_back(workload.name());
    if (!(workload.hours_out() > 0)) continue;
    Outages& outages = workload.kind() == v1::PodInfo::BATCH ? jobs
                       : workload.replicas() == 1            ? single_replicas
                                                             : others;
    outages[std::max(std::round(60 * workload.hours_out()), 1.0)].push_back(
        workload.name());
  }
  const auto add_entry = [&](const char* label, const Outages& outages,
                             const char* reason) {
    AddEntries(entries, label, outages, max_count, [&](const auto& outage) {
      return ReportEntry{
          .text = absl::StrCat(
              "For ", FormatShortDuration(absl::Minutes(outage.first)), reason,
              ": ", FormatList(outage.second, max_count), ".")};
    });
  };
  add_entry("Out", single_replicas, ", with no second replica");
  add_entry("Out", others, "");
  add_entry("Stopped", jobs, "");
  if (data_loss_names.empty()) return;
  entries.push_back(
      {"Data lost", absl::StrCat("The files on local disks of ",
                                 FormatList(data_loss_names, max_count), ".")});
}

}  // namespace

ReportEntries ListInputs(const v1::Plan& plan, int max_count) {
  ReportEntries entries = {{"Seen", FormatInputSize(plan)}};
  AddEntries(
      entries, "Note", plan.notes(), 2 * max_count, [](const v1::Note& note) {
        return ReportEntry{.text = note.text(), .command = note.command()};
      });
  return entries;
}

ReportEntries ListProblems(const v1::Plan& plan, int max_count) {
  ReportEntries entries;
  AddEntries(entries, "Blocked", plan.blocked(), max_count, MakeRefusalEntry);
  AddEntries(entries, "Late", plan.late(), max_count, MakeRefusalEntry);
  return entries;
}

ReportEntries ListUpgrades(const v1::Plan& plan, int max_count) {
  std::map<absl::string_view, std::vector<absl::string_view>> pools_by_reason;
  std::vector<absl::string_view> deleted;
  for (const v1::Upgrade& upgrade : plan.upgrades()) {
    pools_by_reason[upgrade.why()].push_back(upgrade.pool());
    if (upgrade.method() == v1::Upgrade::RECREATE)
      deleted.push_back(upgrade.pool());
  }
  ReportEntries entries;
  AddNames(entries, "Re-create", deleted, "pool",
           " will be deleted and created again.", max_count);
  AddEntries(entries, "Why", pools_by_reason, max_count, [](const auto& entry) {
    return ReportEntry{
        .text = absl::StrCat(FormatList(entry.second), ": ", entry.first, ".")};
  });
  return entries;
}

ReportEntries ListLimits(const v1::Plan& plan) {
  ReportEntries entries;
  if (plan.waves_size() > 1) entries.push_back({"Limit", FormatLimit(plan)});
  if (plan.tasks().empty()) return entries;
  if (const std::optional<absl::Time> deadline = GetDeadline(plan)) {
    entries.push_back({"Deadline", FormatDeadline(plan, *deadline)});
  }
  if (plan.has_sizing() && !plan.waves().empty()) {
    entries.push_back({"Sizing", FormatSizing(plan.sizing())});
  }
  return entries;
}

ReportEntries ListImpacts(const v1::Plan& plan, int max_count) {
  ReportEntries entries;
  if (const v1::Cost& cost = plan.cost(); cost.accelerator_hours() > 0) {
    entries.push_back({"Cost", FormatCost(cost.accelerator_hours(),
                                          cost.idle_accelerator_hours(),
                                          cost.floor_accelerator_hours())});
  }
  AddWorkloads(plan, max_count, entries);
  AddSpecialTasks(plan, entries);
  AddEntries(entries, "Added", plan.added(), max_count,
             [](const v1::Addition& added) {
               return ReportEntry{.text = FormatSentence(added.why()),
                                  .subjects = FormatList(added.nodes())};
             });
  AddEntries(entries, "Left out", plan.left_out(), max_count, MakeRefusalEntry);
  return entries;
}

Table BuildWaveTable(const v1::Plan& plan, int max_count) {
  Table table({">WAVE", "START (UTC)", "END", ">NODES", "POOLS"});
  int number = 0;
  for (const v1::Wave& wave : plan.waves()) {
    table.AddRow({absl::StrCat(++number), FormatUtc(wave.start()),
                  FormatUtc(wave.end()), absl::StrCat(wave.nodes_size()),
                  FormatWavePools(wave)});
  }
  table.ElideRows(max_count);
  return table;
}

Table BuildUpgradeTable(const v1::Plan& plan, int max_count) {
  std::map<absl::string_view, std::pair<absl::Time, absl::Time>> intervals;
  for (const v1::Task& task : plan.tasks()) {
    if (task.kind() != v1::Task::UPGRADE) continue;
    const absl::Time end = FromProto(task.end());
    const auto entry =
        intervals.try_emplace(task.pool(), FromProto(task.start()), end).first;
    entry->second.second = std::max(entry->second.second, end);
  }
  Table table({"UPGRADE", "TO", "START (UTC)", ">TAKES", "METHOD"});
  for (const v1::Upgrade& upgrade : plan.upgrades()) {
    const auto [start, end] = intervals[upgrade.pool()];
    table.AddRow(
        {upgrade.pool(), upgrade.to_version(), FormatUtc(start),
         FormatShortDuration(end - start),
         upgrade.method() == v1::Upgrade::RECREATE ? "re-create"
         : upgrade.method() == v1::Upgrade::PER_NODE
             ? "per node"
             : absl::StrCat("surge: maxUnavailable ", upgrade.max_unavailable(),
                            ", maxSurge ", upgrade.max_surge())});
  }
  table.ElideRows(max_count);
  return table;
}

Table BuildBudgetTable(const v1::Plan& plan, int max_count) {
  std::vector<const v1::Budget*> budgets;
  for (const v1::Budget& budget : plan.budgets()) budgets.push_back(&budget);
  std::ranges::stable_sort(budgets, std::greater(), [](const auto* budget) {
    return 1.0 * budget->demand() / std::max(budget->allowance(), 1);
  });
  Table table({"BUDGET", ">UP", ">MAY BE DOWN", ">MOST AT ONCE", ">IN ALL"});
  for (const v1::Budget* budget : std::views::take(budgets, max_count)) {
    table.AddRow({budget->name(), absl::StrCat(budget->available()),
                  absl::StrCat(budget->allowance()),
                  absl::StrCat(budget->peak()),
                  absl::StrCat(budget->demand())});
  }
  if (const int omitted = plan.budgets_size() - max_count; omitted > 0)
    table.AddRow({absl::StrCat("... and ", omitted, " more"), "", "", "", ""});
  return table;
}

std::string FormatTitle(absl::string_view kind, const v1::Plan& plan) {
  const std::string& cluster = plan.cluster().name();
  return absl::StrCat(kind, cluster.empty() ? "" : " for ", cluster);
}

std::string FormatCost(double hours, double idle_hours, double min_hours) {
  std::string text = FormatAmount(hours) + " accelerator-hours";
  if (idle_hours > 0)
    text += ", " + FormatAmount(idle_hours) +
            " of them on nodes left idle by a stopped job";
  if (min_hours > 0)
    text += "; the maintenance alone takes " + FormatAmount(min_hours);
  return text + ".";
}

std::optional<absl::Time> GetDeadline(const v1::Plan& plan) {
  const absl::StatusOr<absl::Time> deadline = ParseFutureTime(
      plan.request().policy().deadline(), FromProto(plan.request().now()));
  if (!deadline.ok()) return std::nullopt;
  return *deadline;
}

}  // namespace hostwave
