// Plans one pool's maintenance, and prints the plan as JSON.
//
//   plan_tool FLEET POOL DEADLINE [NOW]

#include <iostream>
#include <string>

#include "absl/time/clock.h"
#include "hostwave/load.h"
#include "hostwave/plan.h"
#include "hostwave/report.h"
#include "hostwave/request.h"

namespace {

absl::StatusOr<hostwave::v1::Plan> PlanFile(
    const std::string& path, const hostwave::RequestFlags& flags) {
  const auto request = hostwave::MakeRequest(flags, absl::Now());
  if (!request.ok()) return request.status();
  const auto fleet = hostwave::LoadFleet({path});
  if (!fleet.ok()) return fleet.status();
  return hostwave::MakePlan(*fleet, *request);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4 || argc > 5) {
    std::cerr << "usage: plan_tool FLEET POOL DEADLINE [NOW]\n";
    return 2;
  }
  const auto plan = PlanFile(argv[1], {.pools = {argv[2]},
                                       .deadline = argv[3],
                                       .now = argc == 5 ? argv[4] : ""});
  if (!plan.ok()) {
    std::cerr << plan.status().message() << "\n";
    return 2;
  }
  std::cerr << plan->summary() << "\n";
  std::cout << hostwave::ToJson(*plan);
  return plan->ok() ? 0 : 1;
}
