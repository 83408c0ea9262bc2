#include <string>

#include "absl/strings/str_cat.h"
#include "base/times.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "hostwave/diagnose.h"

namespace hostwave {
namespace {

using ::testing::HasSubstr;

constexpr char kEntry[] =
    R"({"timestamp": "2027-03-01T04:10:00.123456789+01:00", "protoPayload": {)"
    R"("methodName": "compute.instances.hostError",)"
    R"("resourceName": "projects/p/zones/z/instances/a"}})";

v1::Evidence ParseExport(absl::string_view text) {
  return ParseEvidence(text, "f").value();
}

std::string GetParseError(absl::string_view text) {
  return std::string(ParseEvidence(text, "f").status().message());
}

TEST(ExportsTest, AllEncodingsOfAnEntryParseEqually) {
  const v1::Evidence expected = ParseExport(absl::StrCat("[", kEntry, "]"));
  ASSERT_EQ(expected.clues_size(), 1);
  EXPECT_EQ(expected.clues(0).cause(), v1::Clue::HOST_ERROR);
  EXPECT_EQ(expected.clues(0).node(), "a");
  EXPECT_EQ(FormatTimestamp(FromProto(expected.clues(0).time())),
            "2027-03-01T03:10:00Z");
  std::string utf16 = "\xFF\xFE";
  for (const char c : absl::string_view(kEntry)) utf16 += {c, '\0'};
  for (const std::string& form :
       {absl::StrCat(kEntry, "\r\n{}\r\n"),
        absl::StrCat("\xEF\xBB\xBF[", kEntry, "]"),
        absl::StrCat(R"({"nextPageToken": "t"} {"entries": [)", kEntry, "]}"),
        utf16,
        std::string(
            "---\nprotoPayload:\n  methodName: compute.instances.hostError\n"
            "  resourceName: projects/p/zones/z/instances/a\n"
            "timestamp: '2027-03-01T03:10:00.123456789Z'\n")}) {
    EXPECT_EQ(ParseExport(form).DebugString(), expected.DebugString()) << form;
  }
}

TEST(ExportsTest, OtherLogsDoNotCountAsTheAuditLog) {
  const v1::Evidence evidence = ParseExport(
      R"([{"timestamp": "2027-03-01T03:10:00Z", "textPayload": "step 7", "resource": {"type": "k8s_container"}}])");
  for (const v1::EvidenceSource& source : evidence.sources())
    EXPECT_FALSE(source.has_from());
}

TEST(ExportsTest, AnUpgradeLastsFromItsFirstEntryToItsLast) {
  const v1::Evidence evidence = ParseExport(R"(
      {"timestamp": "2027-03-01T05:00:00Z", "operation": {"id": "op", "last": true},
       "resource": {"type": "gke_nodepool"}}
      {"timestamp": "2027-03-01T01:00:00Z", "operation": {"id": "op", "first": true},
       "resource": {"type": "gke_nodepool", "labels": {"nodepool_name": "gpu"}},
       "protoPayload": {"response": {"operationType": "UPGRADE_NODES"}}})");
  ASSERT_EQ(evidence.clues_size(), 1);
  EXPECT_EQ(evidence.clues(0).pool(), "gpu");
  EXPECT_EQ(FromProto(evidence.clues(0).until()) -
                FromProto(evidence.clues(0).time()),
            absl::Hours(4));
}

TEST(ExportsTest, APartialResponseSetsTheSourceError) {
  for (
      const char* text :
      {R"({"entries": [], "nextPageToken": "t"})",
       R"({"error": {"code": 403, "message": "no"}})",
       R"({"timestamp": "2027-03-01T03:10:00Z", "protoPayload": {
            "methodName": "compute.instances.upcomingMaintenance",
            "resourceName": "projects/p/zones/z/instances/a"}})",
       R"({"status": "error", "error": "bad query"})",
       R"({"status": "success", "warnings": ["partial"], "data": {"result": []}})",
       R"({"status": "success", "data": {"result": [
            {"metric": {"interruption_reason": "HostError"}, "value": [1803859200, "1"]}]}})"}) {
    EXPECT_NE(ParseExport(text).sources(0).error(), "") << text;
  }
}

TEST(ExportsTest, RejectsInvalidExports) {
  EXPECT_THAT(GetParseError(""), HasSubstr("f: it is empty"));
  EXPECT_THAT(GetParseError(R"({"kind": "List", "items": []})"),
              HasSubstr("f: entry 1: it has no timestamp"));
  EXPECT_THAT(GetParseError(absl::StrCat("[", kEntry, ",")),
              HasSubstr("unexpected end"));
  EXPECT_THAT(GetParseError(R"([{"timestamp": "3/1/2027 03:10"}])"),
              HasSubstr("entry 1: timestamp"));
  EXPECT_THAT(
      GetParseError(
          R"({"status": "success", "data": {"result": [{"metric": {"job": "x"}}]}})"),
      HasSubstr("interruption_reason"));
  EXPECT_THAT(
      GetParseError(std::string(100000, '[') + std::string(100000, ']')),
      HasSubstr("deeper than 100"));
}

TEST(ExportsTest, RejectsAMalformedAuditEntry) {
  for (const char* payload :
       {R"("proto_payload": {"methodName": "m", "resourceName": "r"})",
        R"("protoPayload": {"methodName": "compute.instances.hostError"})"}) {
    EXPECT_THAT(
        GetParseError(absl::StrCat(R"({"timestamp": "2027-03-01T03:10:00Z",
        "resource": {"type": "gce_instance"},)",
                                   payload, "}")),
        HasSubstr("entry 1: it is of the audit log"));
  }
}

TEST(ExportsTest, ReadsFlowStyleYamlAndBracketsInText) {
  EXPECT_EQ(ParseExport("[{timestamp: '2027-03-01T03:10:00Z', textPayload: x}]")
                .sources_size(),
            2);
  EXPECT_EQ(
      ParseExport(
          absl::StrCat(
              R"({"timestamp": "2027-03-01T03:10:00Z", "textPayload": "\")",
              std::string(200, '['), "\"}"))
          .sources_size(),
      2);
}

}  // namespace
}  // namespace hostwave
