#include <fstream>
#include <map>
#include <string>

#include "gtest/gtest.h"
#include "hostwave/ledger.h"
#include "hostwave/load.h"
#include "nlohmann/json.hpp"
#include "support/builders.h"
#include "support/paths.h"

namespace hostwave::test {
namespace {

Fleet LoadRecordedFleet() {
  return LoadFleet(
             {GetSourcePath("tests/data/conformance/eviction-snapshot.json")})
      .value();
}

void ExpectRecordedResults(const Fleet& fleet) {
  const v1::PodList list = ListPods(fleet, nullptr).value();
  std::map<std::string, bool> evictable;
  for (const v1::PodInfo& pod : list.pods()) {
    evictable[pod.namespace_() + "/" + pod.name()] = pod.evictable();
  }
  std::ifstream cases(
      GetSourcePath("tests/data/conformance/eviction-cases.jsonl"));
  int count = 0;
  for (std::string line; std::getline(cases, line); ++count) {
    const auto recorded = nlohmann::json::parse(line);
    EXPECT_EQ(evictable.at(recorded.at("namespace").get<std::string>() + "/" +
                           recorded.at("pod").get<std::string>()),
              recorded.at("evictable").get<bool>())
        << line;
  }
  EXPECT_EQ(count, 221);
}

TEST(Eviction, AgreesWithRealKubernetes) {
  ExpectRecordedResults(LoadRecordedFleet());
}

TEST(Eviction, AgreesWithRealKubernetesWhenNoPdbHasAStatus) {
  const Fleet original = LoadRecordedFleet();
  Fleet fleet = original;
  for (const Pdb* pdb : original.pdbs()) {
    Pdb without_status = *pdb;
    without_status.status.reset();
    Add(fleet, without_status);
  }
  ExpectRecordedResults(fleet);
}

}  // namespace
}  // namespace hostwave::test
