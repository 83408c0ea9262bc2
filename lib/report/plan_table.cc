#include <map>
#include <ranges>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/table.h"
#include "base/text.h"
#include "hostwave/plan_diff.h"
#include "hostwave/report.h"
#include "hostwave/v1/plan.pb.h"
#include "report/format.h"
#include "report/sections.h"

namespace hostwave {
namespace {

constexpr int kMaxTableEntries = 8;
constexpr int kMaxTableWaves = 24;
constexpr size_t kMaxListedNames = 20;

std::string FormatViolation(const v1::Violation& violation) {
  return absl::StrCat("[", FormatEnumName(violation.kind()), "] ",
                      violation.message());
}

}  // namespace

std::string ToTable(const v1::Plan& plan) {
  return JoinSections({FormatHeadline(plan.ok(), plan.summary()),
                       FormatEntries(ListInputs(plan, kMaxTableEntries)),
                       BuildWaveTable(plan, kMaxTableWaves).Format(),
                       BuildUpgradeTable(plan, kMaxTableWaves).Format(),
                       FormatEntries(ListUpgrades(plan, kMaxTableEntries)),
                       BuildBudgetTable(plan, kMaxTableEntries).Format(),
                       FormatEntries(ListLimits(plan)),
                       FormatEntries(ListImpacts(plan, kMaxTableEntries)),
                       FormatEntries(ListProblems(plan, kMaxTableEntries))});
}

std::string ToTable(const v1::WhatIf& what_if) {
  Table table({"", ">NOW", ">THEN"});
  table.AddRow({"Waves", absl::StrCat(what_if.waves_before()),
                absl::StrCat(what_if.waves())});
  table.AddRow({"Blocked nodes", absl::StrCat(what_if.blocked_nodes_before()),
                absl::StrCat(what_if.blocked_nodes())});
  return JoinSections(
      {FormatHeadline(
           what_if.ok(),
           absl::StrCat("If ", what_if.budget(), " allowed ", what_if.extra(),
                        " more, the plan would take ",
                        FormatCount(what_if.waves(), "wave"), " and end on ",
                        FormatUtc(what_if.end()), " UTC.")),
       table.Format()});
}

std::string ToTable(const v1::Verification& verification) {
  std::map<v1::Violation::Kind, std::vector<const v1::Violation*>> by_kind;
  for (const v1::Violation& violation : verification.violations()) {
    by_kind[violation.kind()].push_back(&violation);
  }
  ReportEntries entries;
  for (const auto& [kind, violations] : by_kind) {
    AddEntries(entries, "Violation", violations, kMaxTableEntries,
               [](const v1::Violation* violation) {
                 return ReportEntry{.text = FormatViolation(*violation),
                                    .subjects = FormatList(violation->nodes())};
               });
  }
  return JoinSections(
      {FormatHeadline(verification.ok(), verification.summary()),
       FormatEntries(entries)});
}

std::string ToTable(const PlanDiff& diff) {
  if (diff.empty()) return "";
  ReportEntries entries;
  // Every job is listed, since approving the run approves stopping it.
  AddNames(entries, "Stops", diff.unlisted_jobs, "job",
           " that the plan does not list.", diff.unlisted_jobs.size());
  AddNames(entries, "Disrupts", diff.unlisted_services, "service",
           " that the plan does not list.", kMaxListedNames);
  AddNames(entries, "Newly due", diff.newly_due_nodes, "node",
           " that this run will not maintain.", kMaxListedNames);
  AddNames(entries, "Not due", diff.obsolete_nodes, "node",
           " whose event or Node is gone.", kMaxListedNames);
  for (const auto& violation :
       std::views::take(diff.violations, kMaxTableEntries))
    entries.push_back({"Violation", FormatViolation(violation)});
  if (diff.violations.size() > kMaxTableEntries)
    entries.push_back(
        {"Violation", "... and more, which `hostwave verify` lists."});
  return "The cluster differs from the plan:\n" + FormatEntries(entries);
}

std::string ToTable(const v1::Plan& plan, const PlanDiff& diff) {
  if (diff.empty()) return ToTable(plan);
  v1::Plan stale_plan = plan;
  stale_plan.set_ok(false);
  stale_plan.set_summary(
      "The plan is stale: the differences are listed after it.");
  return JoinSections({ToTable(stale_plan), ToTable(diff)});
}

}  // namespace hostwave
