#include <filesystem>
#include <string>

#include "base/times.h"
#include "gtest/gtest.h"
#include "hostwave/diagnose.h"
#include "hostwave/journal.h"
#include "hostwave/plan.h"
#include "support/builders.h"

namespace hostwave::test {
namespace {

TEST(JournalEvidenceTest, OnlyStartedUnitsAreEvidenceOfMaintenance) {
  const std::string path = testing::TempDir() + "/evidence.journal";
  std::filesystem::remove(path);
  v1::Plan plan;
  plan.set_format_version(kPlanFormatVersion);
  const auto journal = Journal::Open(path, plan).value();
  v1::Progress progress = journal->Load().value();
  *progress.mutable_updated() = ToProto(kNow);
  for (const char* name : {"taken", "waiting"}) {
    v1::Unit& unit = *progress.add_units();
    unit.set_id(name);
    unit.add_nodes()->set_name(name);
    unit.mutable_nodes(0)->set_maintain(true);
  }
  *progress.mutable_units(0)->mutable_start() = ToProto(kNow - absl::Hours(2));
  ASSERT_TRUE(journal->Save(progress).ok());

  const v1::Evidence evidence = LoadJournalEvidence(path).value();
  v1::DiagnosisRequest request;
  *request.mutable_time() = ToProto(kNow - absl::Hours(1));
  *request.mutable_now() = ToProto(kNow);
  request.set_node("taken");
  EXPECT_EQ(Diagnose({}, request, evidence)->verdict(),
            v1::Diagnosis::CAUSED_BY_MAINTENANCE);
  request.set_node("waiting");
  EXPECT_EQ(Diagnose({}, request, evidence)->verdict(),
            v1::Diagnosis::CANNOT_TELL);
}

}  // namespace
}  // namespace hostwave::test
