// Queries and updates on a fleet that is already loaded.

#include "hostwave/select.h"

#include <benchmark/benchmark.h>

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "hostwave/v1/policy.pb.h"
#include "model/gke_labels.h"
#include "support/builders.h"
#include "support/generator.h"

namespace hostwave {
namespace {

Fleet& GetFleet(const benchmark::State& state) {
  static std::map<int, Fleet> fleets;
  const auto nodes = static_cast<int>(state.range(0));
  const auto [entry, added] = fleets.try_emplace(nodes);
  if (added) {
    entry->second = test::GenerateFleet({.nodes = nodes,
                                         .pods_per_node = 1,
                                         .minimal = true,
                                         .unique_labels = 20});
  }
  return entry->second;
}

// H100 nodes in two zones, excluding one pool.
std::string MakeSelector() {
  return absl::StrCat(gke_labels::kGpu, "=nvidia-h100-80gb,", gke_labels::kZone,
                      " in (us-central1-a,us-central1-b),", gke_labels::kPool,
                      "!=serve-0");
}

void Query(benchmark::State& state) {
  const Fleet& fleet = GetFleet(state);
  const NodeQuery query = NodeQuery::Selector(MakeSelector()).value();
  query.Run(fleet);
  for (auto _ : state) benchmark::DoNotOptimize(query.Run(fleet));
}

// The same query as a hand-written loop.
void Scan(benchmark::State& state) {
  const Fleet& fleet = GetFleet(state);
  std::vector<std::unordered_map<std::string, std::string>> nodes;
  for (const NodeId id : fleet.nodes().ids()) {
    auto& labels = nodes.emplace_back();
    for (const auto& [key, value] : fleet.node(id).labels)
      labels.emplace(key, value);
  }
  const std::string gpu = gke_labels::kGpu;
  const std::string zone = gke_labels::kZone;
  const std::string pool = gke_labels::kPool;
  std::vector<NodeId> found;
  for (auto _ : state) {
    found.clear();
    for (NodeId id = 0; id < std::ssize(nodes); ++id) {
      const auto get = [&labels = nodes[id]](const std::string& key) {
        const auto entry = labels.find(key);
        return entry == labels.end() ? absl::string_view() : entry->second;
      };
      if (get(gpu) != "nvidia-h100-80gb") continue;
      const absl::string_view node_zone = get(zone);
      if ((node_zone == "us-central1-a" || node_zone == "us-central1-b") &&
          get(pool) != "serve-0") {
        found.push_back(id);
      }
    }
    benchmark::DoNotOptimize(found);
  }
  if (found != NodeQuery::Selector(MakeSelector())->Run(fleet).ids()) {
    state.SkipWithError("the scan and the query disagree");
  }
}

// The first query on a key builds its index.
void FirstQuery(benchmark::State& state) {
  const NodeQuery query =
      NodeQuery::Selector("example.com/unique-7=none").value();
  Fleet fresh;
  for (auto _ : state) {
    state.PauseTiming();
    fresh = GetFleet(state);
    state.ResumeTiming();
    benchmark::DoNotOptimize(query.Run(fresh));
  }
}

void Selection(benchmark::State& state) {
  const Fleet& fleet = GetFleet(state);
  v1::Selection selection;
  selection.set_selector(MakeSelector());
  selection.set_accelerators(true);
  selection.set_pending(true);
  for (auto _ : state)
    benchmark::DoNotOptimize(Select(fleet, selection, test::kNow));
}

void UpdateNode(benchmark::State& state) {
  Fleet& fleet = GetFleet(state);
  NodeQuery::Selector(MakeSelector())->Run(fleet);
  const Node node = fleet.node(1);
  for (auto _ : state) test::Add(fleet, node);
}

void AddSizes(benchmark::internal::Benchmark* sizes) {
  sizes->Arg(100)->Arg(6500)->Arg(65000);
}

BENCHMARK(Query)->Apply(AddSizes);
BENCHMARK(Scan)->Apply(AddSizes);
BENCHMARK(FirstQuery)->Apply(AddSizes)->Iterations(3);
BENCHMARK(Selection)->Apply(AddSizes);
BENCHMARK(UpdateNode)->Apply(AddSizes);

}  // namespace
}  // namespace hostwave
