// Measures the planner for planning_bench.py, and prints "name value" lines.
//
//   planning pack NODES SEED SPARE_PERCENT PLANTED_WAVES
//   planning model NODES SEED WAVES    the same packing as a CPLEX LP file
//   planning SHAPE NODES [SEED]        shared, spare, pdbs, gang or upgrade
//   planning search NODES [SEED]
//   planning snapshot NODES
//   planning dump FILE
//   planning ledger NODES VISITED      calls on so many of the nodes

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/times.h"
#include "hostwave/ledger.h"
#include "hostwave/load.h"
#include "hostwave/plan.h"
#include "solver/packing.h"
#include "support/builders.h"
#include "support/shared_fleet.h"

namespace hostwave::test {
namespace {

constexpr int kRuns = 3;

void Print(absl::string_view name, double value) {
  std::cout << name << ' ' << value << '\n';
}

void Require(bool condition, absl::string_view what) {
  if (condition) return;
  std::cerr << what << '\n';
  std::exit(1);
}

double BestSeconds(int runs, absl::FunctionRef<void()> function) {
  absl::Duration best = absl::InfiniteDuration();
  for (int run = 0; run < runs; ++run) {
    const absl::Time start = absl::Now();
    function();
    best = std::min(best, absl::Now() - start);
  }
  return absl::ToDoubleSeconds(best);
}

// Only a plan that is sound, and leaves nothing out, counts.
void MeasurePlan(const SharedFleet& shared, int runs) {
  std::vector<v1::Plan> kept;  // So that freeing them is not timed.
  Print("plan_seconds", BestSeconds(runs, [&] {
          kept.push_back(MakePlan(shared.fleet, shared.request).value());
        }));
  const v1::Plan& plan = kept.back();
  Print("verify_seconds", BestSeconds(runs, [&] {
          const v1::Verification result = Verify(shared.fleet, plan).value();
          Require(result.ok(), result.summary());
        }));
  Print("waves", plan.waves_size());
  Print("bound", plan.lower_bound_waves());
}

void CountWaves(const SharedOptions& options) {
  const SharedFleet shared = MakeSharedFleet(options);
  MeasurePlan(shared, 1);
  Print("simple_bound", ComputeSimpleBound(shared));
  Print("first_fit", CountFirstFitWaves(shared));
}

// The search alone, from the same bare numbers that a solver is given.
void MeasureSearch(const SharedOptions& options) {
  const SharedFleet shared = MakeSharedFleet(options);
  PackingProblem problem = {.allowances = shared.allowances};
  for (const auto& pods_by_pdb : shared.demands) {
    Demand& demand = problem.items.emplace_back().demand;
    for (const auto& [pdb, pods] : pods_by_pdb) demand.push_back({pdb, pods});
  }
  std::vector<int> waves;
  Print("search_seconds",
        BestSeconds(kRuns, [&] { waves = SolvePacking(problem); }));
  Print("waves", std::ranges::max(waves) + 1);
}

// Asks only whether `waves` will do, which is less than the planner is asked.
void PrintModel(const SharedOptions& options, int waves) {
  const SharedFleet shared = MakeSharedFleet(options);
  std::string rows;
  std::string variables;
  for (int node = 0; node < options.nodes; ++node) {
    for (int wave = 0; wave < waves; ++wave) {
      absl::StrAppend(&rows, " + x", node, "_", wave);
      absl::StrAppend(&variables, " x", node, "_", wave, "\n");
    }
    rows += " = 1\n";
  }
  for (int wave = 0; wave < waves; ++wave) {
    std::vector<std::string> sums(shared.allowances.size());
    for (int node = 0; node < options.nodes; ++node) {
      for (const auto& [pdb, pods] : shared.demands[node]) {
        absl::StrAppend(&sums[pdb], " + ", pods, " x", node, "_", wave, "\n");
      }
    }
    for (size_t pdb = 0; pdb < sums.size(); ++pdb) {
      absl::StrAppend(&rows, sums[pdb], " <= ", shared.allowances[pdb], "\n");
    }
  }
  std::cout << "Minimize\n 0 x0_0\nSubject To\n"
            << rows << "Binary\n"
            << variables << "End\n";
}

SharedFleet GiantGang(int nodes) {
  SharedFleet gang;
  *gang.request.mutable_now() = ToProto(kNow);
  AddJob(gang.fleet, "train",
         AddNodes(gang.fleet, WithPendingEvent(GpuNode("")), nodes));
  AddDaemonSet(gang.fleet);
  return gang;
}

SharedFleet MakeShape(const std::string& shape, SharedOptions options) {
  if (shape == "gang") return GiantGang(options.nodes);
  if (shape == "spare") options.free_percent = 10;
  if (shape == "pdbs") options.max_replicas = 4;
  SharedFleet shared = MakeSharedFleet(options);
  if (shape == "upgrade") {
    shared.request.mutable_policy()->set_upgrade_to("1.34.1-gke.1");
  }
  return shared;
}

void MeasureSnapshot(int nodes) {
  SharedFleet shared = MakeSharedFleet({.nodes = nodes});
  const std::string text = WriteSnapshot(shared.fleet);
  std::vector<Fleet> kept;
  Print("load_seconds", BestSeconds(kRuns, [&] {
          kept.push_back(ParseFleet(text, "snapshot").value());
        }));
  shared.fleet = std::move(kept.front());
  MeasurePlan(shared, kRuns);
}

void MeasureDump(const std::string& path) {
  SharedFleet loaded;
  *loaded.request.mutable_now() = ToProto(kNow);
  Print("load_seconds",
        BestSeconds(1, [&] { loaded.fleet = LoadFleet({path}).value(); }));
  MeasurePlan(loaded, kRuns);
}

// The calls go round `visited` nodes, which are scattered over the fleet.
void MeasureLedger(int nodes, int visited) {
  constexpr int kCalls = 20'000;
  const Fleet fleet = MakeSharedFleet({.nodes = nodes}).fleet;
  std::vector<std::string> names;
  std::vector<Pod> pods;
  for (int call = 0; call < kCalls; ++call) {
    const NodeId node = call % visited * 7919 % nodes;
    names.push_back(fleet.node(node).name);
    pods.push_back(fleet.pod(fleet.PodsOn(node).back()));
  }
  Ledger ledger = Ledger::Create(fleet).value();
  const double checks = BestSeconds(3, [&] {
    for (const std::string& name : names) {
      Require(ledger.Check({&name, 1}).value().admitted(), name);
    }
  });
  const double updates = BestSeconds(3, [&] {
    for (Pod& pod : pods) {
      pod.ready = !pod.ready;
      Require(ledger.Apply(pod).ok(), pod.name);
    }
  });
  Print("check_seconds", checks / kCalls);
  Print("update_seconds", updates / kCalls);
}

void Main(const std::vector<std::string>& args) {
  const auto number = [&](size_t index) { return std::stoi(args.at(index)); };
  const std::string& command = args.at(0);
  if (command == "dump") return MeasureDump(args.at(1));
  if (command == "ledger") return MeasureLedger(number(1), number(2));
  SharedOptions options = {.nodes = number(1)};
  if (args.size() > 2) options.seed = number(2);
  if (command == "pack") {
    options.free_percent = number(3);
    options.planted_waves = number(4);
    CountWaves(options);
  } else if (command == "search") {
    MeasureSearch(options);
  } else if (command == "model") {
    PrintModel(options, number(3));
  } else if (command == "snapshot") {
    MeasureSnapshot(options.nodes);
  } else {
    MeasurePlan(MakeShape(command, options), kRuns);
  }
}

}  // namespace
}  // namespace hostwave::test

int main(int argc, char** argv) {
  hostwave::test::Main({argv + 1, argv + argc});
}
