#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/times.h"
#include "hostwave/report.h"
#include "hostwave/v1/plan.pb.h"
#include "report/html.h"
#include "report/sections.h"
#include "report/timeline.h"

namespace hostwave {
namespace {

using html::Timeline;

constexpr int kMaxHtmlEntries = 10;
constexpr int kMaxHtmlBudgets = 6;
constexpr int kMaxHtmlProblems = 40;
constexpr int kMaxHtmlWaves = 30;

void AddBars(const v1::Plan& plan, Timeline& timeline) {
  // Pools of one wave may end at different times.
  std::map<std::pair<int64_t, absl::string_view>, absl::Time> ends;
  for (const v1::Task& task : plan.tasks()) {
    if (task.kind() == v1::Task::UPGRADE) {
      timeline.bars.push_back({task.pool(),
                               Timeline::Kind::kUpgrade,
                               {FromProto(task.start()), FromProto(task.end())},
                               task.nodes_size()});
      continue;
    }
    absl::Time& end = ends[{task.start().seconds(), task.pool()}];
    end = std::max(end, FromProto(task.end()));
  }
  for (const v1::Wave& wave : plan.waves()) {
    const absl::Time start = FromProto(wave.start());
    timeline.wave_starts.push_back(start);
    for (const v1::PoolCount& pool : wave.pools()) {
      const auto found = ends.find({wave.start().seconds(), pool.pool()});
      const absl::Time end =
          found == ends.end() ? FromProto(wave.end()) : found->second;
      timeline.bars.push_back({pool.pool(),
                               Timeline::Kind::kMaintenance,
                               {start, end},
                               pool.nodes()});
    }
  }
}

std::vector<html::Tile> BuildTaskTiles(const v1::Plan& plan) {
  if (plan.tasks().empty()) return {};
  int nodes = 0;
  for (const v1::Wave& wave : plan.waves()) nodes += wave.nodes_size();
  const absl::Time end = FromProto(plan.end());
  std::vector<html::Tile> tiles = {
      {"Nodes to maintain", FormatAmount(nodes),
       "of " + FormatAmount(plan.seen().selected_nodes()) + " selected"},
      {"Waves", FormatAmount(plan.waves_size()),
       plan.waves_size() <= plan.lower_bound_waves()
           ? "the fewest possible"
           : absl::StrCat("lower bound ", plan.lower_bound_waves())},
      {"Takes", FormatShortDuration(end - FromProto(plan.start())),
       absl::StrCat("to ", FormatUtcShort(end))}};
  if (const auto deadline = GetDeadline(plan)) {
    tiles.push_back(html::MakeDeadlineTile(*deadline, end));
  }
  tiles.push_back({"Accelerator-hours",
                   FormatAmount(plan.cost().accelerator_hours()),
                   "out of service"});
  return tiles;
}

std::vector<html::Tile> BuildTiles(const v1::Plan& plan) {
  std::vector<html::Tile> tiles = BuildTaskTiles(plan);
  int blocked = 0;
  for (const v1::Refusal& refusal : plan.blocked())
    blocked += refusal.nodes_size();
  if (blocked > 0) {
    tiles.push_back({"Blocked", FormatAmount(blocked),
                     blocked == 1 ? "node" : "nodes", true});
  }
  return tiles;
}

}  // namespace

std::string ToHtml(const v1::Plan& plan) {
  Timeline timeline = html::MakeTimeline(plan);
  AddBars(plan, timeline);
  Availabilities workloads;
  for (const v1::WorkloadImpact& impact : plan.workloads()) {
    v1::Availability& workload = *workloads.Add();
    workload.set_name(impact.name());
    workload.set_replicas(impact.replicas());
    workload.set_lowest_available(impact.lowest_available());
    workload.set_floor(impact.floor());
  }
  using html::RenderEntries, html::RenderTable;
  return html::RenderReport(
      html::MakeHeading(
          FormatTitle("Maintenance plan", plan),
          "Planned on " + FormatUtc(plan.request().now()) + " UTC", plan.ok(),
          plan.summary()),
      html::RenderTiles(BuildTiles(plan)),
      {{"Timeline", html::RenderTimeline(timeline)},
       {"Availability", RenderAvailability(workloads)},
       {"What limits the plan",
        RenderEntries(ListLimits(plan)) +
            RenderTable(BuildBudgetTable(plan, kMaxHtmlBudgets))},
       {"What is blocked or late",
        RenderEntries(ListProblems(plan, kMaxHtmlProblems))},
       {"Upgrades", RenderTable(BuildUpgradeTable(plan, kMaxHtmlWaves)) +
                        RenderEntries(ListUpgrades(plan, kMaxHtmlEntries))},
       {"Impact", RenderEntries(ListImpacts(plan, kMaxHtmlEntries))},
       {"Waves", RenderTable(BuildWaveTable(plan, kMaxHtmlWaves))},
       {"What was seen and assumed",
        RenderEntries(ListInputs(plan, kMaxHtmlEntries))}});
}

}  // namespace hostwave
