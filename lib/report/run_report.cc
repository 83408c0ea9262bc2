#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/table.h"
#include "base/text.h"
#include "base/times.h"
#include "hostwave/report.h"
#include "hostwave/v1/run.pb.h"
#include "report/format.h"
#include "report/html.h"
#include "report/sections.h"
#include "report/timeline.h"

namespace hostwave {
namespace {

using html::Timeline;

constexpr int kMaxReportEntries = 8;
constexpr int kMaxReportProblems = 40;
constexpr int kMaxReportWaves = 24;

// The outcome of `unit` or, if it has none yet, its phase.
std::string FormatUnitState(const v1::Unit& unit) {
  return unit.outcome() == v1::Unit::NONE ? FormatEnumName(unit.phase())
                                          : FormatEnumName(unit.outcome());
}

// One row for each group of units with the same planned start.
Table BuildWaveTable(const v1::RunReport& report) {
  struct Wave {
    absl::Time start = absl::InfiniteFuture();
    absl::Time end = absl::InfinitePast();
    int nodes = 0;
    std::map<std::string, int> nodes_by_state;
  };
  std::map<absl::Time, Wave> waves;
  for (const v1::Unit& unit : report.units()) {
    if (unit.outcome() == v1::Unit::SUPERSEDED) continue;
    Wave& wave = waves[FromProto(unit.planned_start())];
    if (unit.has_start()) {
      wave.start = std::min(wave.start, FromProto(unit.start()));
    }
    wave.end = std::max(wave.end, unit.has_end() ? FromProto(unit.end())
                                                 : absl::InfiniteFuture());
    wave.nodes += unit.nodes_size();
    wave.nodes_by_state[FormatUnitState(unit)] += unit.nodes_size();
  }
  const auto format_if_finite = [](absl::Time time) {
    return time == absl::InfiniteFuture() ? "" : FormatUtc(time);
  };
  Table table({"PLANNED (UTC)", "STARTED", "ENDED", ">NODES", "STATE"});
  for (const auto& [planned, wave] : waves) {
    std::vector<std::string> states;
    for (const auto& [state, nodes] : wave.nodes_by_state) {
      states.push_back(nodes == wave.nodes ? state
                                           : absl::StrCat(nodes, " ", state));
    }
    table.AddRow({FormatUtc(planned), format_if_finite(wave.start),
                  format_if_finite(wave.end), absl::StrCat(wave.nodes),
                  absl::StrJoin(states, ", ")});
  }
  table.ElideRows(kMaxReportWaves);
  return table;
}

ReportEntry MakeUnitEntry(const v1::Unit& unit) {
  const auto nodes =
      std::views::transform(unit.nodes(), &v1::NodeProgress::name);
  return {
      .text = absl::StrCat(unit.id(), " (", FormatEnumName(unit.phase()), ")",
                           unit.message().empty() ? "" : ": ", unit.message()),
      .subjects = FormatList(nodes)};
}

// Violations, failed, late and unfinished units, and resources still held.
ReportEntries ListOpenItems(const v1::RunReport& report, int max_count) {
  ReportEntries entries;
  const auto add_units = [&](const char* label, auto predicate) {
    AddEntries(entries, label, std::views::filter(report.units(), predicate),
               max_count, MakeUnitEntry);
  };
  const auto add_texts = [&](const char* label, const auto& texts) {
    AddEntries(entries, label, texts, max_count, [](const std::string& text) {
      return ReportEntry{.text = text};
    });
  };
  add_texts("Violation", report.audit().violations());
  add_texts("Broken", report.audit().broken_budgets());
  add_units("Failed",
            [](auto& unit) { return unit.outcome() == v1::Unit::FAILED; });
  add_units("Late", [](auto& unit) { return unit.late(); });
  add_units("In flight", [](auto& unit) {
    return unit.has_start() && unit.outcome() == v1::Unit::NONE;
  });
  add_units("Waiting", [](auto& unit) {
    return !unit.has_start() && unit.outcome() == v1::Unit::NONE &&
           !unit.message().empty();
  });
  add_texts("Begun", report.irrevocable());
  const auto add_held = [&](const auto& names, const char* noun) {
    AddNames(entries, "Held", names, noun, "", max_count);
  };
  add_held(report.held().cordoned_nodes(), "cordoned node");
  add_held(report.held().marked_nodes(), "marked node");
  add_held(report.held().suspended_jobs(), "suspended job");
  add_held(report.held().changed_pools(), "changed pool");
  return entries;
}

double GetLostHours(const v1::Audit& audit) {
  return audit.lost_accelerator_hours() + audit.idle_accelerator_hours();
}

ReportEntries ListRunTotals(const v1::RunReport& report) {
  if (report.units().empty()) return {};
  ReportEntries entries = {
      {"Units",
       absl::StrCat(report.units_done(), " done, ", report.units_in_flight(),
                    " in flight, ", report.units_waiting(), " waiting, ",
                    report.units_failed(), " failed.")},
      {"Time",
       absl::StrCat(
           report.has_estimated_end()
               ? "It should end on " + FormatUtc(report.estimated_end())
               : "It ended on " + FormatUtc(report.end()),
           " UTC; the plan said ", FormatUtc(report.planned_end()), ".")}};
  const v1::Audit& audit = report.audit();
  if (GetLostHours(audit) > 0) {
    entries.push_back({"Cost", FormatCost(GetLostHours(audit),
                                          audit.idle_accelerator_hours())});
  }
  if (report.simulated()) {
    entries.push_back(
        {"Safety",
         absl::StrCat(
             FormatCount(audit.broken_budgets_size(), "budget"), " broken, ",
             FormatCount(audit.pods_killed(), "pod"),
             " killed by a host going down",
             audit.pods_killed_outside_plan() > 0
                 ? absl::StrCat(" (and ", audit.pods_killed_outside_plan(),
                                " outside the plan).")
                 : ".")});
  }
  return entries;
}

void AddUnit(const v1::RunReport& report, const v1::Unit& unit,
             Timeline& timeline) {
  Timeline::Bar bar = {
      .interval = {FromProto(unit.start()),
                   FromProto(unit.has_end() ? unit.end() : report.end())}};
  if (unit.outcome() == v1::Unit::FAILED) {
    bar.kind = Timeline::Kind::kFailed;
  } else if (unit.in_service()) {
    bar.kind = Timeline::Kind::kUpgrade;
  }
  if (!unit.has_start()) {
    if (unit.phase() == v1::Unit::DONE) return;
    bar.kind = Timeline::Kind::kWaiting;
    bar.interval = {FromProto(unit.planned_start()),
                    FromProto(unit.planned_end())};
  }
  std::map<absl::string_view, int> pools;
  for (const v1::NodeProgress& node : unit.nodes()) {
    ++pools[node.pool().empty() ? unit.pool() : node.pool()];
  }
  for (const auto& [pool, nodes] : pools) {
    bar.pool = pool;
    bar.nodes = nodes;
    timeline.bars.push_back(bar);
  }
}

std::vector<html::Tile> BuildTiles(const v1::RunReport& report,
                                   std::optional<absl::Time> deadline) {
  if (report.units().empty()) return {};
  // A node is in two units if its pool is upgraded after its maintenance.
  std::map<absl::string_view, bool> is_unfinished;
  for (const v1::Unit& unit : report.units()) {
    if (unit.outcome() == v1::Unit::SUPERSEDED) continue;
    for (const v1::NodeProgress& node : unit.nodes()) {
      is_unfinished[node.name()] |=
          unit.phase() != v1::Unit::DONE || unit.outcome() == v1::Unit::ABORTED;
    }
  }
  const auto nodes = std::ssize(is_unfinished);
  const auto done =
      std::ranges::count(std::views::values(is_unfinished), false);
  const absl::Time start = FromProto(report.start());
  const absl::Time end = FromProto(
      report.has_estimated_end() ? report.estimated_end() : report.end());
  std::vector<html::Tile> tiles = {
      {"Nodes done", FormatAmount(done), "of " + FormatAmount(nodes)},
      {report.has_estimated_end() ? "Should take" : "Took",
       FormatShortDuration(end - start),
       "planned: " +
           FormatShortDuration(FromProto(report.planned_end()) - start)}};
  if (deadline.has_value() && (done == nodes || report.has_estimated_end())) {
    tiles.push_back(html::MakeDeadlineTile(*deadline, end));
  }
  tiles.push_back({"Accelerator-hours",
                   FormatAmount(GetLostHours(report.audit())),
                   "out of service"});
  if (report.units_failed() > 0) {
    tiles.push_back(
        {"Failed units", FormatAmount(report.units_failed()), "", true});
  }
  return tiles;
}

}  // namespace

std::string ToTable(const v1::RunReport& report) {
  return JoinSections(
      {report.state() == v1::RUN_UNFINISHED
           ? WrapParagraph("", report.summary())
           : FormatHeadline(report.ok(), report.summary()),
       BuildWaveTable(report).Format(),
       FormatAvailability(report.audit().availability()),
       FormatEntries(ListRunTotals(report)),
       FormatEntries(ListOpenItems(report, kMaxReportEntries))});
}

std::string ToHtml(const v1::RunReport& report) {
  return ToHtml(report, v1::Plan::default_instance());
}

std::string ToHtml(const v1::RunReport& report, const v1::Plan& plan) {
  Timeline timeline = html::MakeTimeline(plan);
  timeline.planned_end = FromProto(report.planned_end());
  for (const v1::Unit& unit : report.units()) AddUnit(report, unit, timeline);
  html::Heading heading = html::MakeHeading(
      FormatTitle(report.simulated() ? "Simulated run" : "Maintenance run",
                  plan),
      absl::StrCat(report.run(), ", from ", FormatUtc(report.start()), " to ",
                   FormatUtc(report.end()), " UTC"),
      report.ok(), report.summary());
  if (report.state() == v1::RUN_UNFINISHED) {
    heading.css_class = "neutral";
    heading.badge = "UNFINISHED";
  }
  return html::RenderReport(
      heading, html::RenderTiles(BuildTiles(report, timeline.deadline)),
      {{"Timeline", html::RenderTimeline(timeline)},
       {"Availability", RenderAvailability(report.audit().availability())},
       {"What needs attention",
        html::RenderEntries(ListOpenItems(report, kMaxReportProblems))},
       {"What the plan left blocked or late",
        html::RenderEntries(ListProblems(plan, kMaxReportProblems))},
       {"Against the plan", html::RenderEntries(ListRunTotals(report)) +
                                html::RenderTable(BuildWaveTable(report))}});
}

}  // namespace hostwave
