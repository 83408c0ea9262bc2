#include "kubernetes/kube_api.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fixtures/scripted_server.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace hostwave::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

Reply MakePage(const std::string& node, const std::string& next) {
  return {200,
          absl::StrCat(
              R"({"kind":"NodeList","apiVersion":"v1",)",
              R"("metadata":{"resourceVersion":"7","continue":")", next,
              R"("},"items":[)",
              node.empty() ? "" : R"({"metadata":{"name":")" + node + R"("}})",
              "]}")};
}

std::string MakeNodeEvent(const std::string& type, const std::string& version) {
  return absl::StrCat(
      R"({"type":")", type, R"(","object":{"kind":"Node","apiVersion":"v1",)",
      R"("metadata":{"name":"a","resourceVersion":")", version, "\"}}}\n");
}

TEST(ListTest, ContinuesPastAnEmptyPage) {
  const ScriptedServer server(
      {MakePage("a", "x+y"), MakePage("", "z"), MakePage("b", "")});
  const auto list = KubeApi(server.endpoint()).List(kNodes);
  ASSERT_TRUE(list.ok()) << list.status();
  EXPECT_EQ(list->objects.size(), 2);
  EXPECT_EQ(list->resource_version, "7");
  EXPECT_THAT(server.requests()[1], HasSubstr("continue=x%2By"));
}

TEST(ListTest, RestartsWhenTheContinueTokenExpires) {
  const ScriptedServer server({MakePage("old", "x"),
                               {410, R"({"metadata":{"continue":"other"}})"},
                               MakePage("new", "")});
  const auto list = KubeApi(server.endpoint()).List(kNodes);
  ASSERT_TRUE(list.ok()) << list.status();
  ASSERT_EQ(list->objects.size(), 1);
  EXPECT_EQ(std::get<Node>(list->objects[0]).name, "new");
  EXPECT_THAT(server.requests()[2], Not(HasSubstr("continue")));
}

TEST(ListTest, ReturnsNoPartialList) {
  for (const Reply& last_reply :
       {Reply{403}, Reply{200, "{}"}, Reply{200, "<html>"},
        Reply{200, MakePage("b", "").body.substr(0, 110)}}) {
    const ScriptedServer server({MakePage("a", "x"), last_reply});
    EXPECT_THAT(KubeApi(server.endpoint()).List(kNodes).status().ToString(),
                HasSubstr("cannot list nodes"))
        << last_reply.body;
  }
}

TEST(WatchTest, ResumesFromTheLastCompleteEventOrBookmark) {
  const ScriptedServer server(
      {{200, MakeNodeEvent("ADDED", "8") + MakeNodeEvent("DELETED", "9") +
                 MakeNodeEvent("BOOKMARK", "12") + R"({"type":"MODI)"},
       {200, R"({"type":"ERROR","object":{"metadata":{},"code":410}})"
             "\n"}});
  KubeApi api(server.endpoint());
  std::string version = "7";
  std::vector<bool> removals;
  const auto sink = [&](const std::vector<Change>& changes) {
    for (const Change& change : changes) {
      removals.push_back(std::holds_alternative<Removal>(change));
    }
  };
  EXPECT_EQ(api.Watch(kNodes, version, {}, sink), absl::OkStatus());
  EXPECT_THAT(removals, ElementsAre(false, true));
  EXPECT_TRUE(absl::IsOutOfRange(api.Watch(kNodes, version, {}, sink)));
  EXPECT_THAT(server.requests()[1], HasSubstr("resourceVersion=12 "));
}

}  // namespace
}  // namespace hostwave::test
