// Compares the time to check a fleet with the time to load it.

#include <string>

#include "base/times.h"
#include "benchmark/benchmark.h"
#include "hostwave/diagnose.h"
#include "hostwave/load.h"
#include "support/builders.h"
#include "support/generator.h"

namespace hostwave::test {
namespace {

// Minimal objects in compact JSON, which is the fastest format to load.
std::string MakeDump(const benchmark::State& state) {
  return GenerateDump({.nodes = static_cast<int>(state.range()),
                       .pods_per_node = 10,
                       .minimal = true,
                       .style = DumpShape::Style::kCompactJson});
}

void Load(benchmark::State& state) {
  const std::string dump = MakeDump(state);
  for (auto _ : state) {
    absl::StatusOr<Fleet> fleet = ParseFleet(dump, "dump");
    state.PauseTiming();
    fleet.value() = Fleet();
    state.ResumeTiming();
  }
}

void CheckAll(benchmark::State& state) {
  const Fleet fleet = ParseFleet(MakeDump(state), "dump").value();
  v1::CheckRequest request;
  *request.mutable_now() = ToProto(kNow);
  for (auto _ : state) benchmark::DoNotOptimize(Check(fleet, request).value());
}

BENCHMARK(Load)->Arg(1500)->Arg(15000);
BENCHMARK(CheckAll)->Arg(1500)->Arg(15000);

}  // namespace
}  // namespace hostwave::test
