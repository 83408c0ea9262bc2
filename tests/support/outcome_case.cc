#include "support/outcome_case.h"

#include <algorithm>
#include <variant>

#include "support/random.h"

namespace hostwave::test {

RandomCase MakeOutcomeCase(uint64_t seed) {
  RandomCase random = MakeRandomCase(seed, {.upgrades = false});
  if (seed % 3 != 0) return random;
  Random rng(~seed);
  for (Change& object : random.objects) {
    if (Node* node = std::get_if<Node>(&object))
      node->cordoned |= rng.Bernoulli(15);
  }
  random.fleet = MakeFleet(random.objects);
  return random;
}

bool IsBelowFloor(const v1::RunReport& report) {
  return std::ranges::any_of(report.audit().availability(),
                             [](const v1::Availability& low) {
                               return low.lowest_available() < low.floor();
                             });
}

}  // namespace hostwave::test
