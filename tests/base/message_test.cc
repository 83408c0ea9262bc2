#include "base/message.h"

#include <string>

#include "gmock/gmock.h"
#include "google/protobuf/struct.pb.h"
#include "google/protobuf/util/json_util.h"
#include "google/protobuf/util/message_differencer.h"
#include "gtest/gtest.h"
#include "hostwave/v1/findings.pb.h"
#include "hostwave/v1/run.pb.h"
#include "support/random_message.h"

namespace hostwave {
namespace {

using google::protobuf::util::MessageDifferencer;
using testing::HasSubstr;

v1::Policy ReadPolicy(const std::string& text) {
  v1::Policy policy;
  const absl::Status status = ReadMessage(text, policy);
  EXPECT_TRUE(status.ok()) << status;
  return policy;
}

std::string GetReadError(const std::string& text) {
  v1::Policy policy;
  return std::string(ReadMessage(text, policy).message());
}

template <typename Proto>
void ExpectAgreementWithProtobuf() {
  for (int seed = 0; seed < 40; ++seed) {
    Proto original;
    test::FillRandomly(original, seed);
    google::protobuf::util::JsonPrintOptions options;
    options.always_print_primitive_fields = true;
    std::string expected;
    ASSERT_TRUE(MessageToJsonString(original, &expected, options).ok());
    const std::string actual = WriteMessage(original);

    // As plain JSON values, so that a default that is left out is noticed.
    google::protobuf::Struct expected_value;
    google::protobuf::Struct actual_value;
    using google::protobuf::util::JsonStringToMessage;
    ASSERT_TRUE(JsonStringToMessage(expected, &expected_value).ok());
    ASSERT_TRUE(JsonStringToMessage(actual, &actual_value).ok()) << actual;
    ASSERT_TRUE(MessageDifferencer::Equals(actual_value, expected_value))
        << actual << expected;

    for (const std::string& text :
         {actual, expected, "\xEF\xBB\xBF" + actual}) {
      Proto read;
      ASSERT_EQ(ReadMessage(text, read), absl::OkStatus()) << text;
      ASSERT_TRUE(MessageDifferencer::Equals(read, original)) << text;
    }
  }
}

TEST(Message, WritesAndReadsTheSameJsonAsProtobuf) {
  ExpectAgreementWithProtobuf<v1::Plan>();
  ExpectAgreementWithProtobuf<v1::RunReport>();
  ExpectAgreementWithProtobuf<v1::RunEvent>();
  ExpectAgreementWithProtobuf<v1::Diagnosis>();
}

TEST(Message, AcceptsLenientSyntax) {
  const v1::Policy policy = ReadPolicy(R"(
strategy: rolling
batch-size: "010"
upgradeTo: 1.30
when_idle: yes
deadline:
skip_nodes: a
caps: {per: pool, max_percent: 25%}
durations: {maintenance: 1d 2h, margin: 0}
windows:
  - {days: Sat, from: 22:00}
)");
  EXPECT_EQ(policy.strategy(), v1::ROLLING);
  EXPECT_EQ(policy.batch_size(), 10);
  EXPECT_EQ(policy.upgrade_to(), "1.30");
  EXPECT_TRUE(policy.when_idle());
  EXPECT_EQ(policy.deadline(), "");
  EXPECT_THAT(policy.skip_nodes(), testing::ElementsAre("a"));
  EXPECT_EQ(policy.caps(0).max_percent(), 25);
  EXPECT_EQ(policy.durations().maintenance().seconds(), 26 * 3600);
  EXPECT_TRUE(policy.durations().has_margin());
  EXPECT_EQ(policy.windows(0).from(), "22:00");
}

TEST(Message, ReadsYamlThatBeginsLikeJsonOnce) {
  EXPECT_EQ(
      ReadPolicy(R"({"skipNodes": ["a"], strategy: auto})").skip_nodes_size(),
      1);
  EXPECT_EQ(ReadPolicy(R"({"skipNodes": [1 2]})").skip_nodes(0), "1 2");
  EXPECT_EQ(ReadPolicy(R"({"upgradeTo": 1.30 })").upgrade_to(), "1.30");
  EXPECT_EQ(ReadPolicy("{\"batchSize\": 2,}\n# why").batch_size(), 2);
  EXPECT_EQ(ReadPolicy("\"batchSize\": 2").batch_size(), 2);
  EXPECT_EQ(ReadPolicy("# nothing yet\n").ByteSizeLong(), 0);
}

TEST(Message, SuggestsTheClosestKey) {
  EXPECT_EQ(GetReadError("deadlin: 4h"),
            "unknown key \"deadlin\"; did you mean deadline?");
  EXPECT_EQ(GetReadError("floors: [{keep: 1}, {lables: [a]}]"),
            "floors[1]: unknown key \"lables\"; did you mean labels?");
  EXPECT_THAT(GetReadError("margin: 2h"), HasSubstr("mean durations.margin?"));
  EXPECT_THAT(GetReadError("canary: 2"), HasSubstr("mean canary_nodes?"));
  EXPECT_THAT(GetReadError("caps: [{limit: 2}]"),
              HasSubstr("are per, max_nodes, max_percent, selector"));
}

TEST(Message, RejectsADuplicateKeyInAnyCase) {
  for (const char* text :
       {"batch_size: 1\nbatch_size: 2", "batch_size: 1\nbatchSize: 2",
        R"({"batchSize": 1, "batchSize": 2})"}) {
    EXPECT_THAT(GetReadError(text), HasSubstr("given twice")) << text;
  }
}

TEST(Message, NamesThePathAndCauseOfABadValue) {
  const std::pair<const char*, const char*> cases[] = {
      {"strategy: fast", "strategy: \"fast\" is not one of auto, parallel,"},
      {"batch_size: 1.5", "batch_size: \"1.5\" is not an integer"},
      {"batch_size: 25%", "batch_size: \"25%\" is not an integer"},
      {"batch_size: 99999999999", "of at most 2147483647"},
      {"when_idle: maybe", "when_idle: \"maybe\" is not true or false"},
      {"durations: {margin: 4}", "durations.margin: \"4\" is not a duration"},
      {"deadline: [4h]", "deadline: expected one value, and found a list"},
      {"deadline: {in: 4h}", "deadline: expected one value"},
      {"caps: [3]", "caps[0]: expected keys with values"},
      {"skip_nodes: a, b", "skip_nodes: write a list in brackets: [a, b]"},
      {"skip_nodes:\n- a\n-\n", "skip_nodes[1]: the item is empty"},
      {"- strategy: auto", "expected keys with values, and found a list"},
      {"deadline:48h", "expected keys with values, and found \"deadline:48h\""},
      {"{\"batchSize\": 1,\n\"caps\": [", "line "},
      {"{\"batchSize\": 1} {\"batchSize\": 2}", "line 1"},
      {"batch_size: 1\n---\nbatch_size: 2", "2 documents"}};
  for (const auto& [text, error] : cases) {
    EXPECT_THAT(GetReadError(text), HasSubstr(error)) << text;
  }
}

TEST(Message, RejectsEveryTruncation) {
  v1::Policy policy;
  test::FillRandomly(policy, 1);
  const std::string json = WriteMessage(policy);
  for (size_t size = 1; size + 1 < json.size(); ++size) {
    ASSERT_NE(GetReadError(json.substr(0, size)), "") << json.substr(0, size);
  }
}

TEST(Message, RejectsDeepNestingWithoutCrashing) {
  const std::string deep = std::string(100000, '[') + std::string(100000, ']');
  EXPECT_NE(GetReadError("{\"caps\": " + deep + "}"), "");
  EXPECT_NE(GetReadError("caps: " + deep), "");
}

}  // namespace
}  // namespace hostwave
