// A scheduler that plans its own machines' maintenance, and calls the runner
// from its own loop with its own Executor.
//
//   scheduler          plans and runs
//   scheduler --check  tries the Executor against the conformance suite

#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "datacenter.h"
#include "executor.h"
#include "hostwave/plan.h"
#include "hostwave/report.h"
#include "hostwave/request.h"
#include "hostwave/run.h"
#include "hostwave/simulator.h"

namespace {

constexpr char kPolicy[] = R"(
deadline: 48h
floors: [{labels: [model], keep: 4}]
)";

absl::StatusOr<hostwave::v1::Plan> Plan(Datacenter& datacenter) {
  hostwave::Fleet fleet;
  for (hostwave::Change& change : datacenter.TakeChanges(/*everything=*/true)) {
    const absl::Status applied = fleet.Apply(std::move(change));
    if (!applied.ok()) return applied;
  }
  const auto request =
      hostwave::MakeRequest({.policy_text = kPolicy}, datacenter.now());
  if (!request.ok()) return request.status();
  return hostwave::MakePlan(fleet, *request);
}

absl::StatusOr<hostwave::v1::RunReport> Maintain(Datacenter& datacenter) {
  const auto plan = Plan(datacenter);
  if (!plan.ok()) return plan.status();
  std::cout << plan->summary() << "\n";

  // To resume after a crash, pass Create the progress that was stored below.
  auto runner = hostwave::Runner::Create(*plan);
  if (!runner.ok()) return runner.status();
  DatacenterExecutor executor(datacenter);
  std::vector<hostwave::Answer> responses;
  absl::Time until = absl::InfinitePast();
  while (true) {
    auto observation = executor.Observe(until);
    if (!observation.ok()) return observation.status();
    const auto step = runner->Step(*std::move(observation), responses);
    if (!step.ok()) return step.status();
    // Here a real scheduler stores step->changes, before it does any action.
    responses.clear();
    for (const hostwave::v1::Action& action : step->actions) {
      responses.push_back({action.id(), executor.Apply(action)});
    }
    if (step->finished) return hostwave::MakeReport(runner->progress());
    until = responses.empty() ? step->wake : absl::InfinitePast();
  }
}

int Check(Datacenter& datacenter) {
  DatacenterExecutor executor(datacenter);
  const std::vector<std::string> violations = hostwave::CheckExecutor(executor);
  for (const std::string& violation : violations)
    std::cout << violation << "\n";
  if (violations.empty()) std::cout << "The executor keeps the contract.\n";
  return violations.empty() ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  Datacenter datacenter;
  if (argc > 1 && std::string(argv[1]) == "--check") return Check(datacenter);
  const auto report = Maintain(datacenter);
  if (!report.ok()) {
    std::cerr << report.status().message() << "\n";
    return 2;
  }
  std::cout << hostwave::ToTable(*report);
  return report->ok() ? 0 : 1;
}
