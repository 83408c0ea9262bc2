// Simulated runs, for running_bench.py.
//
//   bench_running barrier        hours with and without barriers between waves
//   bench_running scale NODES    CPU seconds of one simulation, and its units
//   bench_running faults sound|any FIRST_SEED END_SEED
//   bench_running verdicts FIRST_SEED END_SEED
//   bench_running upgrades MODE FIRST_SEED END_SEED
//   bench_running trace MODE SEED     the events of one of those upgrades
//   bench_running dump FIRST_SEED END_SEED     text to diff between two builds
//
// MODE is stepped, or for per-node upgrades what GKE does with a list of nodes:
// honored, refused or ignored.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <map>
#include <print>
#include <string>
#include <string_view>
#include <vector>

#include "base/times.h"
#include "google/protobuf/text_format.h"
#include "hostwave/plan.h"
#include "hostwave/simulator.h"
#include "support/builders.h"
#include "support/fault_run.h"
#include "support/generator.h"
#include "support/outcome_case.h"

namespace hostwave::test {
namespace {

v1::Plan PlanFleet(const Fleet& fleet) {
  v1::PlanRequest request;
  *request.mutable_now() = ToProto(kNow);
  return MakePlan(fleet, request).value();
}

v1::RunReport RunSimulation(const Fleet& fleet, const v1::Plan& plan,
                            uint64_t seed) {
  v1::RunReport report =
      Simulate(fleet, plan,
               {.simulator = {.seed = seed, .longest_outage = absl::Hours(5)}})
          .value();
  if (!report.ok()) {
    std::println(stderr, "{}", report.summary());
    std::exit(1);
  }
  return report;
}

v1::Plan AddBarriers(v1::Plan plan) {
  std::vector<std::string> last_wave, wave;
  absl::Time start = absl::InfinitePast();
  for (v1::Task& task : *plan.mutable_tasks()) {
    if (FromProto(task.start()) > start) last_wave = std::exchange(wave, {});
    start = FromProto(task.start());
    wave.push_back(task.id());
    for (const std::string& id : last_wave) task.add_after(id);
  }
  return plan;
}

// 100 serving nodes, of which ten may be down, over 20 seeds.
int CompareWithBarriers() {
  constexpr int kSeeds = 20;
  Fleet fleet;
  AddDeployment(fleet, "llama",
                AddNodes(fleet, WithPendingEvent(GpuNode("")), 100));
  Add(fleet, MaxUnavailable("llama", 10));
  AddDaemonSet(fleet);
  const v1::Plan free = PlanFleet(fleet);
  for (const v1::Plan& plan : {free, AddBarriers(free)}) {
    absl::Duration total;
    for (int seed = 1; seed <= kSeeds; ++seed) {
      const v1::RunReport report = RunSimulation(fleet, plan, seed);
      total += FromProto(report.end()) - FromProto(report.start());
    }
    std::println("{}", absl::ToDoubleHours(total) / kSeeds);
  }
  return 0;
}

int Scale(int nodes) {
  const Fleet fleet =
      GenerateFleet({.nodes = nodes, .pods_per_node = 10, .minimal = true});
  const v1::Plan plan = PlanFleet(fleet);
  const std::clock_t start = std::clock();
  const int units = RunSimulation(fleet, plan, 1).units_size();
  std::println("{} {}", 1.0 * (std::clock() - start) / CLOCKS_PER_SEC, units);
  return 0;
}

// Prints the counts of runs and crashes, then of runs that failed a check, in
// which GKE broke a budget after a long gap, that stalled while jobs ran, and
// that stalled even after the jobs had ended.
int RunFaults(Start start, int first, int end) {
  int crashes = 0, failed_count = 0, by_gke = 0, awaited = 0, stalled = 0;
  for (int seed = first; seed < end; ++seed) {
    const FaultRun run = RunWithFaults(seed, start);
    crashes += run.crashes;
    failed_count += !run.failures.empty();
    by_gke += run.gke_broke_budget && run.has_long_gap;
    awaited += run.awaited_jobs;
    stalled += !run.stalled.empty();
    for (const std::string& failure : run.failures)
      std::println(stderr, "seed {} is wrong: {}", seed, failure);
    if (!run.stalled.empty())
      std::println(stderr, "seed {}: {}", seed, run.stalled);
  }
  std::println("{} {} {} {} {} {}", end - first, crashes, failed_count, by_gke,
               awaited, stalled);
  return 0;
}

// Prints how many plans with tasks are ok, how many of those fall below a floor
// when simulated, how many have a simulation that is not ok, and how many
// simulations of any plan are ok although below a floor.
int CountOutcomes(int first_seed, int end_seed) {
  int yes_count = 0, below_floor_count = 0, no_count = 0, false_yes_count = 0;
  for (int seed = first_seed; seed < end_seed; ++seed) {
    const RandomCase random = MakeOutcomeCase(seed);
    const v1::Plan plan = MakePlan(random.fleet, random.request).value();
    const v1::RunReport report = Simulate(random.fleet, plan).value();
    false_yes_count += report.ok() && IsBelowFloor(report);
    if (!plan.ok() || plan.tasks().empty()) continue;
    ++yes_count;
    below_floor_count += IsBelowFloor(report);
    no_count += !report.ok();
    if (!report.ok())
      std::println(stderr, "seed {}: {}", seed, report.summary());
  }
  std::println("{} {} {} {}", yes_count, below_floor_count, no_count,
               false_yes_count);
  return 0;
}

using Counters = std::map<std::string, double>;

void AddFaultFreeUpgrade(int seed, UpgradeMode mode, Counters& counters) {
  const RandomCase random = MakeUpgradeCase(seed, mode);
  const v1::Plan plan = MakePlan(random.fleet, random.request).value();
  counters["plans_no"] += !plan.ok();
  if (!plan.ok()) return;
  const v1::RunReport report =
      Simulate(random.fleet, plan,
               {.simulator = {.seed = static_cast<uint64_t>(seed),
                              .node_list_support = mode.node_list_support}})
          .value();
  const bool failed = report.state() != v1::RUN_SUCCEEDED ||
                      !report.audit().broken_budgets().empty() ||
                      !report.audit().violations().empty();
  counters["fault_free_failed"] += failed;
  if (failed)
    return std::println(stderr, "seed {} without faults: {}", seed,
                        report.summary());
  const absl::Time start = FromProto(plan.start());
  ++counters["fault_free_completed"];
  counters["fault_free_planned_hours"] +=
      absl::ToDoubleHours(FromProto(plan.end()) - start);
  counters["fault_free_simulated_hours"] +=
      absl::ToDoubleHours(FromProto(report.end()) - start);
}

void AddFaultyUpgrade(int seed, UpgradeMode mode, Counters& counters) {
  const FaultRun run = RunUpgradeWithFaults(seed, mode);
  const bool incomplete = run.is_incomplete || run.stalled_again;
  ++counters["runs"];
  counters["runs_with_rounds"] += run.round_count > 0;
  counters["rounds"] += run.round_count;
  counters["crashes"] += run.crashes;
  counters["long_gap_runs"] += run.has_long_gap;
  counters["broken_by_runner"] += run.runner_broke_rule;
  counters["broken_by_gke_short_gap"] +=
      run.gke_broke_budget && !run.has_long_gap;
  counters["broken_by_gke_long_gap"] +=
      run.gke_broke_budget && run.has_long_gap;
  counters["missed_cancel"] += run.has_missed_cancel;
  counters["used_credit"] += run.used_credit;
  counters["needed_new_plan"] += !run.stalled.empty();
  counters["new_plan_widens_budget"] += run.revised_plan_widens_budget;
  counters["incomplete"] += incomplete;
  counters["leftovers"] += run.has_leaked_marks;
  for (const std::string& failure : run.failures)
    std::println(stderr, "seed {} is wrong: {}", seed, failure);
  if (!run.stalled.empty())
    std::println(stderr, "seed {} stalled{}: {}", seed,
                 run.stalled_again ? " twice" : "", run.stalled);
}

// Prints each counter's name and its sum over the seeds.
int RunUpgrades(UpgradeMode mode, int first_seed, int end_seed) {
  Counters counters;
  for (int seed = first_seed; seed < end_seed; ++seed) {
    AddFaultFreeUpgrade(seed, mode, counters);
    AddFaultyUpgrade(seed, mode, counters);
  }
  for (const auto& [name, sum] : counters) std::println("{} {:.0f}", name, sum);
  return 0;
}

void PrintLine(const std::string& line) { std::println("{}", line); }

int TraceUpgrade(UpgradeMode mode, int seed) {
  const RandomCase random = MakeUpgradeCase(seed, mode);
  std::println("{}", MakePlan(random.fleet, random.request)->DebugString());
  std::ranges::for_each(RunUpgradeWithFaults(seed, mode, PrintLine).failures,
                        PrintLine);
  return 0;
}

// Unlike DebugString, TextFormat is stable between processes. It sorts map
// fields by key.
template <typename Message>
void PrintMessage(const absl::StatusOr<Message>& message) {
  if (!message.ok()) return PrintLine("error: " + message.status().ToString());
  std::string text;
  if (!google::protobuf::TextFormat::PrintToString(*message, &text))
    std::abort();
  std::print("{}", text);
}

// Prints the plan of `random` and the report of its fault-free simulation.
void DumpCase(uint64_t seed, std::string_view case_name,
              const RandomCase& random) {
  std::println("== seed {} {} plan", seed, case_name);
  const absl::StatusOr<v1::Plan> plan = MakePlan(random.fleet, random.request);
  PrintMessage(plan);
  if (!plan.ok()) return;
  std::println("== seed {} {} report", seed, case_name);
  PrintMessage(Simulate(random.fleet, *plan, {.simulator = {.seed = seed}}));
}

// Prints the trace of a run with faults and crashes, then its failed checks.
void DumpFaultRun(uint64_t seed) {
  // The offset varies the seed modulo 4 and modulo 10, from which the harness
  // derives the fleet's health and `label_vanishes_early`.
  const uint64_t index = seed / 10;
  const uint64_t run_seed = seed + index / 2 % 10;
  const bool is_upgrade = index % 2 == 1;
  std::println("== seed {} {} trace, run seed {}", seed,
               is_upgrade ? "upgrade" : "random", run_seed);
  const FaultRun run =
      is_upgrade ? RunUpgradeWithFaults(run_seed, {.per_node = index % 3 == 0},
                                        PrintLine)
                 : RunWithFaults(run_seed, Start::kAny, PrintLine);
  std::ranges::for_each(run.failures, PrintLine);
}

// The output for a seed does not depend on the range, so ranges concatenate.
int DumpSeeds(uint64_t first_seed, uint64_t end_seed) {
  for (uint64_t seed = first_seed; seed < end_seed; ++seed) {
    DumpCase(seed, "random", MakeRandomCase(seed));
    if (seed % 4 == 1) DumpCase(seed, "verdict", MakeOutcomeCase(seed));
    if (seed % 4 == 3) {
      const bool per_node = seed % 8 == 7;
      DumpCase(seed, per_node ? "per-node upgrade" : "stepped upgrade",
               MakeUpgradeCase(seed, {.per_node = per_node}));
    }
    if (seed % 10 == 0) DumpFaultRun(seed);
  }
  return 0;
}

}  // namespace
}  // namespace hostwave::test

int main(int argc, char** argv) {
  namespace test = hostwave::test;
  const std::string mode = argc > 1 ? argv[1] : "";
  if (mode == "barrier") return test::CompareWithBarriers();
  if (mode == "scale" && argc == 3) return test::Scale(std::atoi(argv[2]));
  if (mode == "faults" && argc == 5) {
    const bool sound = std::string(argv[2]) == "sound";
    return test::RunFaults(sound ? test::Start::kSound : test::Start::kAny,
                           std::atoi(argv[3]), std::atoi(argv[4]));
  }
  if (mode == "verdicts" && argc == 4)
    return test::CountOutcomes(std::atoi(argv[2]), std::atoi(argv[3]));
  if (mode == "dump" && argc == 4)
    return test::DumpSeeds(std::atoi(argv[2]), std::atoi(argv[3]));
  using enum hostwave::NodeListSupport;
  const std::map<std::string, test::UpgradeMode> upgrade_modes = {
      {"stepped", {}},
      {"honored", {.per_node = true, .node_list_support = kHonored}},
      {"refused", {.per_node = true, .node_list_support = kRefused}},
      {"ignored", {.per_node = true, .node_list_support = kIgnored}}};
  if (argc > 3 && upgrade_modes.contains(argv[2])) {
    const test::UpgradeMode upgrade_mode = upgrade_modes.at(argv[2]);
    if (mode == "upgrades" && argc == 5)
      return test::RunUpgrades(upgrade_mode, std::atoi(argv[3]),
                               std::atoi(argv[4]));
    if (mode == "trace" && argc == 4)
      return test::TraceUpgrade(upgrade_mode, std::atoi(argv[3]));
  }
  std::fputs(
      "usage: bench_running barrier | scale NODES | faults sound|any FIRST "
      "END | verdicts FIRST END | upgrades MODE FIRST END | trace MODE SEED | "
      "dump FIRST END\n"
      "MODE: stepped|honored|refused|ignored\n",
      stderr);
  return 2;
}
