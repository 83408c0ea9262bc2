#include "hostwave/select.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/file.h"
#include "codec/fields.h"
#include "hostwave/load.h"
#include "hostwave/v1/policy.pb.h"
#include "support/builders.h"
#include "support/paths.h"
#include "support/random.h"

namespace hostwave::test {
namespace {

using absl::StrCat;
using ::testing::HasSubstr;

template <typename Predicate>
NodeSet ScanNodes(const Fleet& fleet, Predicate predicate) {
  NodeSet nodes;
  for (const NodeId id : fleet.nodes().ids()) {
    if (predicate(fleet.node(id))) nodes.Insert(id);
  }
  return nodes;
}

// Calls `check` with the fleet and each case of a set, and counts the cases.
template <typename Check>
int ForEachCase(const std::string& set, Check check) {
  const std::string stem = GetSourcePath("tests/data/conformance/" + set);
  const Fleet fleet = LoadFleet({stem + "-snapshot.json"}).value();
  const Names lines = absl::StrSplit(ReadFile(stem + "-cases.jsonl").value(),
                                     '\n', absl::SkipEmpty());
  JsonParser parser;
  for (const std::string& line : lines) {
    SCOPED_TRACE(line);
    check(fleet, parser.Parse(line).value());
  }
  return static_cast<int>(lines.size());
}

TEST(Conformance, SelectorsAgreeWithTheApiServer) {
  EXPECT_EQ(
      ForEachCase(
          "selector",
          [](const Fleet& fleet, const Json& test_case) {
            const auto selector =
                ParseSelector(test_case["selector"].GetText());
            ASSERT_EQ(selector.ok(), !test_case["invalid"].GetBool())
                << selector.status();
            if (!selector.ok()) return;
            const NodeSet nodes =
                NodeQuery::Selector(test_case["selector"].GetText())
                    ->Run(fleet);
            EXPECT_EQ(GetNames(fleet, nodes), Read<Names>(test_case["nodes"]));
            EXPECT_EQ(ScanNodes(fleet,
                                [&](const Node& node) {
                                  return Matches(*selector, node.labels);
                                }),
                      nodes);
            EXPECT_EQ(
                NodeQuery::Selector(FormatSelector(*selector))->Run(fleet),
                nodes);
          }),
      200);
}

TEST(Conformance, PlacementAgreesWithTheDaemonSetController) {
  EXPECT_EQ(
      ForEachCase(
          "placement",
          [](const Fleet& fleet, const Json& test_case) {
            const Pod pod = ParsePod(test_case["pod"].ToJson(), "case").value();
            const NodeSet nodes = NodeQuery::Fits(pod).Run(fleet);
            EXPECT_EQ(GetNames(fleet, nodes), Read<Names>(test_case["nodes"]));
            EXPECT_EQ(
                ScanNodes(fleet,
                          [&](const Node& node) { return Admits(node, pod); }),
                nodes);
          }),
      80);
}

Node MakeRandomNode(Random& rng) {
  Node node = (rng.Bernoulli(50) ? GpuNode : CpuNode)(
      StrCat("n", rng.Uniform(0, 600)), rng.ChooseOneOf({"a", "b"}),
      rng.ChooseOneOf({"east", "west"}));
  if (rng.Bernoulli(70))
    node.labels = node.labels.With("rack", StrCat(rng.Uniform(0, 2)));
  for (int i = rng.Uniform(0, 2); i > 0; --i)
    node.taints.push_back({"t", rng.ChooseOneOf({"", "v"})});
  return rng.Bernoulli(50)
             ? WithPendingEvent(node, kNow + absl::Hours(rng.Uniform(0, 9)))
             : node;
}

using QueryAndPredicate =
    std::pair<NodeQuery, std::function<bool(const Node&)>>;

QueryAndPredicate MakeRandomQuery(Random& rng) {
  const int choice = rng.Uniform(0, 9);
  if (choice < 3) {
    const QueryAndPredicate a = MakeRandomQuery(rng);
    if (choice == 0) return {!a.first, std::not_fn(a.second)};
    const QueryAndPredicate b = MakeRandomQuery(rng);
    return {choice == 1 ? a.first & b.first : a.first | b.first,
            [=](const Node& n) {
              return choice == 1 ? a.second(n) && b.second(n)
                                 : a.second(n) || b.second(n);
            }};
  }
  const std::string text =
      rng.ChooseOneOf({"rack=1", "rack notin (0,2)", "!rack", "rack>0",
                       "kubernetes.io/hostname!=n7"});
  const absl::Time due = kNow + absl::Hours(rng.Uniform(0, 9));
  return rng.ChooseOneOf<QueryAndPredicate>(
      {{NodeQuery::Selector(text).value(),
        [selector = ParseSelector(text).value()](const Node& n) {
          return Matches(selector, n.labels);
        }},
       {NodeQuery::Pool("a"),
        [](const Node& n) { return n.hardware.pool == "a"; }},
       {NodeQuery::Zone("east"),
        [](const Node& n) { return n.hardware.zone == "east"; }},
       {NodeQuery::Accelerators(),
        [](const Node& n) { return n.capacity.gpus > 0; }},
       {NodeQuery::Pending(), &Node::pending},
       {NodeQuery::DueBy(due),
        [=](const Node& n) {
          return n.pending() && n.maintenance->start <= due;
        }},
       {NodeQuery::Tainted("t=v:NoSchedule").value(),
        [](const Node& n) {
          return std::ranges::contains(n.taints, Taint{"t", "v"});
        }},
       {NodeQuery::Fits(Pod()),
        [](const Node& n) { return n.taints.empty(); }}});
}

TEST(NodeQuery, AgreesWithAScanWhileTheFleetChanges) {
  Random rng(1);
  Fleet fleet;
  for (int round = 0; round < 500; ++round) {
    for (int i = 0; i < 10; ++i) {
      const Node node = MakeRandomNode(rng);
      // The fleet alternately grows and shrinks past the size at which a
      // PostingList becomes a bitmap.
      Add(fleet, rng.Bernoulli(round % 250 < 150 ? 5 : 90)
                     ? Change(Removal{"Node", "", node.name})
                     : node);
    }
    const auto [query, predicate] = MakeRandomQuery(rng);
    ASSERT_EQ(query.Run(fleet).ids(), ScanNodes(fleet, predicate).ids())
        << round;
  }
}

TEST(NodeQuery, ATaintPatternConstrainsOnlyThePartsThatItGives) {
  Fleet fleet;
  Add(fleet, Node{.name = "a", .taints = {{"t", ""}}});
  Add(fleet,
      Node{.name = "b", .taints = {{"t", "v", TaintEffect::kNoExecute}}});
  const std::pair<const char*, Names> cases[] = {
      {"t", {"a", "b"}},      {"t=", {"a"}},          {"t=v", {"b"}},
      {"t:NoExecute", {"b"}}, {"t=v:NoSchedule", {}}, {"u", {}}};
  for (const auto& [pattern, expected] : cases) {
    EXPECT_EQ(GetNames(fleet, NodeQuery::Tainted(pattern)->Run(fleet)),
              expected)
        << pattern;
  }
  EXPECT_FALSE(NodeQuery::Tainted(":NoExecute").ok());
}

TEST(NodeQuery, RunsFromManyThreadsAtOnce) {
  Fleet fleet;
  AddNodes(fleet, GpuNode(""), 300);
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&fleet] {
      for (int key = 0; key < 50; ++key) {
        const std::string selector =
            StrCat("!k", key, ",kubernetes.io/hostname!=gpu-007");
        EXPECT_EQ(NodeQuery::Selector(selector)->Run(fleet).size(), 299);
      }
    });
  }
}

class SelectionTest : public testing::Test {
 protected:
  SelectionTest() {
    AddNodes(fleet, WithPendingEvent(GpuNode(""), kNow + absl::Hours(2)), 2);
    AddNodes(fleet, CpuNode(""), 1);
  }
  std::string GetSelectError() const {
    return Select(fleet, selection, kNow).status().ToString();
  }

  Fleet fleet;
  v1::Selection selection;
};

TEST_F(SelectionTest, ValuesAreUnitedAndFiltersIntersected) {
  selection.add_pools("gpu");
  selection.add_pools("cpu");
  EXPECT_EQ(Select(fleet, selection, kNow)->size(), 3);
  selection.mutable_due_within()->set_seconds(7200);
  EXPECT_EQ(Select(fleet, selection, kNow)->size(), 2);
}

TEST_F(SelectionTest, AnErrorNamesTheInvalidValue) {
  selection.add_taints("k:Never");
  EXPECT_THAT(GetSelectError(),
              HasSubstr("taint \"k:Never\": the effect must be"));
  selection.set_selector("a in b");
  EXPECT_THAT(GetSelectError(),
              HasSubstr("selector \"a in b\": expected '(' at \"b\""));
  selection.add_pools("gpus");
  EXPECT_THAT(GetSelectError(),
              HasSubstr("unknown pool \"gpus\": the input has cpu, gpu"));
  selection.add_nodes("x");
  EXPECT_THAT(GetSelectError(), HasSubstr("unknown node \"x\""));
}

TEST_F(SelectionTest, ExplainsAnEmptyResult) {
  EXPECT_THAT(WhyEmpty(Fleet(), selection, kNow), HasSubstr("no nodes"));
  selection.add_pools("cpu");
  selection.set_pending(true);
  EXPECT_EQ(WhyEmpty(fleet, selection, kNow),
            "No node that is in pool cpu also has maintenance pending.");
  selection.set_selector("a=b");
  EXPECT_EQ(WhyEmpty(fleet, selection, kNow),
            "No node matches \"a=b\" (the input has 3 nodes).");
}

}  // namespace
}  // namespace hostwave::test
