#include "hostwave/report.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "base/table.h"
#include "base/times.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "hostwave/v1/findings.pb.h"
#include "hostwave/v1/run.pb.h"
#include "report/format.h"
#include "support/random_message.h"

namespace hostwave {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(Table, AlignsColumnsAndOmitsEmptyOnes) {
  Table table({"NAME", "UNUSED", ">N", "NOTE"});
  table.AddRow({"é", "", "100", ""});
  table.AddRow({"longer", "", "2", "x"});
  EXPECT_EQ(table.Format(),
            "NAME      N  NOTE\n"
            "é       100  -\n"
            "longer    2  x\n");
}

TEST(Table, CountsTheOmittedRows) {
  Table table({"N", "NOTE"});
  for (int i = 1; i <= 10; ++i) table.AddRow({absl::StrCat(i), "x"});
  table.ElideRows(6);
  EXPECT_EQ(table.Format(),
            "N    NOTE\n1    x\n2    x\n...  5 more\n8    x\n9    x\n10   x\n");
}

TEST(Text, EscapesControlCharacters) {
  EXPECT_EQ(EscapeControls("a\x1b[2J\n\x7f\u009bé£"),
            R"(a\x1b[2J\x0a\x7f\x9bé£)");
}

TEST(Text, WrapsWithAHangingIndent) {
  const std::string word(60, 'x');
  EXPECT_EQ(WrapParagraph("Note ", word + " " + word + " y"),
            "Note " + word + "\n     " + word + " y\n");
}

TEST(Text, RoundsAmounts) {
  EXPECT_EQ(FormatAmount(0), "0");
  EXPECT_EQ(FormatAmount(2.54), "2.5");
  EXPECT_EQ(FormatAmount(999.6), "1,000");
  EXPECT_EQ(FormatAmount(1234567), "1,234,567");
}

template <typename Result>
void ExpectEscapedTable(int seed) {
  Result result;
  test::FillRandomly(result, seed);
  const std::string text = ToTable(result);
  EXPECT_EQ(text.find_first_of("\x1b\r\t"), std::string::npos) << text;
}

template <typename Result>
void ExpectEscapedHtml(int seed) {
  Result result;
  test::FillRandomly(result, seed);
  EXPECT_THAT(ToHtml(result), Not(HasSubstr("<script")));
}

TEST(Report, EscapesAllTextInAllResults) {
  for (int seed = 0; seed < 100; ++seed) {
    ExpectEscapedTable<v1::NodeList>(seed);
    ExpectEscapedTable<v1::PodList>(seed);
    ExpectEscapedTable<v1::Plan>(seed);
    ExpectEscapedTable<v1::WhatIf>(seed);
    ExpectEscapedTable<v1::Verification>(seed);
    ExpectEscapedTable<v1::RunReport>(seed);
    ExpectEscapedHtml<v1::Plan>(seed);
    ExpectEscapedHtml<v1::RunReport>(seed);
    ExpectEscapedHtml<v1::CheckResult>(seed);
    ExpectEscapedHtml<v1::Diagnosis>(seed);
  }
}

// One wave, pool, workload, budget and refusal for every node.
v1::Plan MakeLargePlan(int nodes) {
  v1::Plan plan;
  for (int i = 0; i < nodes; ++i) {
    const std::string name = absl::StrCat("name-", i);
    v1::Wave& wave = *plan.add_waves();
    wave.add_nodes(name);
    *wave.mutable_start() = ToProto(absl::UnixEpoch() + absl::Hours(5 * i));
    *wave.mutable_end() = ToProto(FromProto(wave.start()) + absl::Hours(4));
    wave.add_pools()->set_pool(name);
    wave.mutable_pools(0)->set_nodes(1 + i % 7);
    plan.add_workloads()->set_name(name);
    plan.add_budgets()->set_name(name);
    plan.add_blocked()->add_nodes(name);
  }
  return plan;
}

TEST(Report, HasABoundedSizeForAnyPlan) {
  const v1::Plan plan = MakeLargePlan(20000);
  EXPECT_LT(ToHtml(plan).size(), 100000);
  EXPECT_THAT(ToHtml(plan), HasSubstr("name-* (20,000 pools)"));
  EXPECT_LT(ToTable(plan).size(), 6000);
  EXPECT_THAT(ToTable(plan), HasSubstr("... and 19992 more"));
}

TEST(Report, ShadesClosedHoursAllTheWayToTheDeadline) {
  v1::Plan plan = MakeLargePlan(1);  // From 00:00 to 04:00.
  v1::Policy& policy = *plan.mutable_request()->mutable_policy();
  policy.set_deadline("10h");
  policy.add_windows()->set_from("00:00");
  policy.mutable_windows(0)->set_to("05:00");
  // The right half of a chart that runs from x = 190 to 860.
  EXPECT_THAT(ToHtml(plan),
              HasSubstr("class='closed' d='M525 68v-28H860V68z'"));
}

TEST(Report, CountsANodeAsDoneOnceAllItsUnitsAre) {
  v1::RunReport report;
  v1::Unit& maintenance = *report.add_units();
  maintenance.set_phase(v1::Unit::DONE);
  for (const char* name : {"a", "b"}) maintenance.add_nodes()->set_name(name);
  report.add_units()->add_nodes()->set_name("b");
  EXPECT_THAT(ToHtml(report), HasSubstr("<b>1</b><small>of 2<"));
}

TEST(Report, ListsAViolatedFloorFirst) {
  v1::RunReport report;
  for (int i = 0; i < 100; ++i) {
    v1::Availability& workload = *report.mutable_audit()->add_availability();
    workload.set_name(absl::StrCat("workload-", i));
    workload.set_replicas(4 + i);
    workload.set_floor(2);
    workload.set_lowest_available(i == 77 ? 1 : 2);
  }
  EXPECT_THAT(ToHtml(report), HasSubstr("<tr class=bad><td>workload-77<"));
  EXPECT_THAT(ToTable(report), HasSubstr("92 more workloads, none below"));
}

}  // namespace
}  // namespace hostwave
