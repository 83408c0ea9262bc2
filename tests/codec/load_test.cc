// Dump formats, and the errors for malformed dumps.

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/file.h"
#include "codec/json_stream.h"
#include "fixtures/fleet_fixture.h"
#include "support/generator.h"
#include "support/random.h"

namespace hostwave::test {
namespace {

using absl::StrCat;
using Style = DumpShape::Style;

std::string MakeNodeJson(const std::string& name) {
  return R"({"apiVersion":"v1","kind":"Node","metadata":{"name":")" + name +
         R"("}})";
}

TEST(Load, ReadsEveryFormOfDump) {
  const std::string a = MakeNodeJson("a");
  const std::string b = MakeNodeJson("b");
  const std::string bare =
      R"([{"metadata":{"name":"a"}},{"metadata":{"name":"b"}}])";
  for (const std::string& text :
       {StrCat(R"({"apiVersion":"v1","items":[)", a, ",", b,
               R"(],"kind":"List"})"),
        StrCat(R"({"kind":"NodeList","apiVersion":"v1","items":)", bare, "}"),
        StrCat(R"({"apiVersion":"v1","items":)", bare,
               R"(,"kind":"NodeList"})"),
        StrCat(R"([{"items":)", bare, R"(,"kind":"NodeList"}])"),
        StrCat(R"({"items":[)", a,
               R"(]}{"kind":"List","items":null} {"items":[)", b, "]}"),
        StrCat("[", a, ",", b, ",", a, "]"),
        StrCat(a, "\n", b, R"({"kind":"Service","spec":7})"),
        StrCat("[{kind: Node, metadata: {name: a}}, ", b, "]  # Flow style."),
        StrCat("---\n", a, "\n---\n# nothing\n---\n", b),
        StrCat(R"({"type":"ADDED","object":)", a, "}", b,
               R"({"type":"BOOKMARK","object":{"kind":"Node","metadata":{}}})",
               MakeNodeJson("c"), R"({"type":"DELETED","object":)",
               MakeNodeJson("c"), "}")}) {
    const Fleet fleet = ParseDump(text);
    EXPECT_THAT(GetNames(fleet, fleet.nodes()), ElementsAre("a", "b")) << text;
  }
}

TEST(Load, ResultDoesNotDependOnTheEncoding) {
  DumpShape shape{.nodes = 70, .pods_per_node = 2};
  const std::string json = GenerateDump(shape);
  ASSERT_GT(json.size(), 2 * JsonStream::kChunkSize);
  const std::string expected = WriteSnapshot(GenerateFleet(shape));
  shape.style = Style::kYaml;
  for (const std::string& text : {json, GenerateDump(shape)}) {
    const std::string windows = absl::StrReplaceAll(text, {{"\n", "\r\n"}});
    std::string utf16 = "\xFF\xFE";
    for (const char c : windows) utf16 += {c, '\0'};
    for (const std::string& saved : {text, "\xEF\xBB\xBF" + windows, utf16}) {
      EXPECT_TRUE(WriteSnapshot(ParseDump(saved)) == expected);
    }
  }
}

std::string EncodeUtf16(std::u16string_view text, bool big_endian = false) {
  std::string bytes;
  for (const char16_t unit : u"\uFEFF" + std::u16string(text)) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

TEST(Load, DecodesUtf16SurrogatePairs) {
  // Long enough that a surrogate pair crosses a chunk boundary.
  std::u16string wide;
  std::string narrow;
  for (int i = 0; i < 20000; ++i) {
    wide += u"\U0001F680\u20AC";
    narrow += "\U0001F680\u20AC";
  }
  const std::u16string dump =
      uR"({"kind":"Node","metadata":{"name":"a","labels":{"x":"\ud83d\ude80"}}}
          {"kind":"Node","metadata":{"name":"b","labels":{"x":")" +
      wide + u"\"}}}";
  for (const bool big_endian : {false, true}) {
    const std::vector<Change> nodes =
        ParseDumpChanges(EncodeUtf16(dump, big_endian));
    ASSERT_EQ(nodes.size(), 2);
    EXPECT_EQ(std::get<Node>(nodes[0]).labels.Get("x"), "\U0001F680");
    EXPECT_TRUE(std::get<Node>(nodes[1]).labels.Get("x") == narrow);
  }
}

TEST(Load, ReadsConcatenatedJsonFiles) {
  const std::string node = R"({"kind":"Node","metadata":{"name":"a"}})";
  for (const char* delimiter : {"", "\n---\n", "\r\n\xEF\xBB\xBF"}) {
    EXPECT_EQ(ParseDumpChanges(absl::StrCat(node, delimiter, "[", node, "]",
                                            delimiter, node, delimiter))
                  .size(),
              3);
  }
}

TEST(Load, RejectsInvalidUtf16) {
  EXPECT_THAT(GetLoadError(EncodeUtf16(u"[]") + "["), HasSubstr("UTF-16"));
  EXPECT_THAT(GetLoadError(EncodeUtf16(u"[\"\xD83D\"]")), HasSubstr("UTF-16"));
}

TEST(Load, ReadsNumbersAndTimesAsScriptsRewriteThem) {
  EXPECT_EQ(ParseSingle<Controller>(
                "kind: Deployment\nmetadata: {name: d}\nspec: {replicas: 2.0}")
                .replicas,
            2);
  EXPECT_EQ(
      ParseSingle<Node>("kind: Node\nmetadata:\n name: n\n creationTimestamp: "
                        "2027-03-01 00:00:00+00:00")
          .created,
      kNow);
}

TEST(Load, NoTruncatedDumpIsAccepted) {
  for (const Style style : {Style::kCompactJson, Style::kYaml}) {
    const std::string dump =
        GenerateDump({.nodes = 2, .minimal = true, .style = style});
    for (size_t size = 0; size + 1 < dump.size(); ++size) {
      ASSERT_NE(GetLoadError(dump.substr(0, size)), "") << dump.substr(0, size);
    }
  }
}

TEST(Load, AnErrorNamesTheFileTheObjectAndTheCause) {
  const std::string a = MakeNodeJson("a");
  const std::pair<std::string, std::string> cases[] = {
      {"[" + a +
           R"(,{"kind":"Node","metadata":{"name":"b"},"spec":{"taints":[{},{"key":7}]}}])",
       "item 2: Node b: spec.taints[1].key: expected text in quotes, found 7"},
      {"kind: Pod\nmetadata: {name: p, namespace: ml}\nspec: {overhead: {cpu: "
       "lots}}",
       "Pod ml/p: spec.overhead.cpu: expected a quantity"},
      {"kind: PodDisruptionBudget\nmetadata: {name: b}\nspec: {minAvailable: "
       "'2'}",
       "spec.minAvailable: expected a count"},
      {"kind: Node\nmetadata: {name: n, labels: "
       "{cloud.google.com/scheduled-maintenance-time: soon}}",
       "found \"soon\""},
      {"[" + a + R"(,{"metadata":{"name":"b"},"unread":[1 2]}])",
       "item 2 (b): malformed JSON"},
      {"[" + a + ",]", "malformed JSON"},
      {"[" + a + "}", "malformed JSON"},
      {a + "\nWarning: v1 is deprecated", "other text follows"},
      {"[" + a, "truncated"},
      {" \n", "it is empty"},
      {R"({"items":[],"items":[]})", "given twice"},
      {R"({"kind":"Pod","metadata":{"name":"p","resource_version":"1"}})",
       "snake_case"},
      {"kind: Node\nmetadata:\n\tname: n", "a tab"},
      {R"({"kind":"Pod","metadata":{"namespace":"ml"}})",
       "Pod: it has no name"},
      {R"({"kind":"Node ","metadata":{"name":"a"}})",
       "kind: expected one word"},
      {"// Nodes\n{\n\"items\": []}", "a // comment"},
      {"{'kind': 'Node', 'metadata': {'name': None}}", "malformed JSON"},
      {"\x1F\x8B\x08", "unpack it if it is compressed"},
      {std::string("[\0]\0", 4), "save it as UTF-8"},
      {"NAME   STATUS   ROLES\na   Ready   <none>", "kubectl's table"},
      {"No resources found", "-o json"},
      {R"({"formatVersion":1,"tasks":[]})", "it is a plan"},
      {R"({"kind":"Status","status":"Failure","message":"forbidden"})",
       "forbidden"},
      {R"({"kind":"NodeList","metadata":{"continue":"x"},"items":[]})",
       "one page"},
      {R"({"kind":"PodList","metadata":{"continue":"x"},
           "items":[{"metadata":{"name":"p"}}]}
          {"kind":"NodeList","items":[{"metadata":{"name":"n"}}]})",
       "the list before this one is one page"},
      {"kind: List\nitems: []\nkind: List",
       "line 3: the key \"kind\" is given twice"},
      {"kind: Namespace\nmetadata: {name: kube-system, uid: a}\n---\n"
       "kind: Namespace\nmetadata: {name: kube-system, uid: b}",
       "two clusters"},
      {std::string(100000, '['), "over the limit of 100 levels"},
      {"{\"a\":" + std::string(100000, '['), "over the limit of 100 levels"},
  };
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT(GetLoadError(text),
                AllOf(testing::StartsWith("dump: "), HasSubstr(cause)));
  }
  EXPECT_THAT(LoadFleet({"/no/such.json"}).status().ToString(),
              HasSubstr("/no/such.json"));
}

TEST(Load, RejectsAnUnboundedObject) {
  const auto ignore = [](DecodeResult&) { return absl::OkStatus(); };
  JsonStream stream(ignore);
  const absl::Status status = stream.Feed([](char* buffer, size_t size) {
    std::fill_n(buffer, size, ' ');
    return size;
  });
  EXPECT_THAT(status.ToString(), HasSubstr("limit of 256 MiB"));
}

// Returns the serialized changes; absent if the JSON is rejected.
std::optional<std::string> DecodeInChunks(absl::string_view text,
                                          size_t chunk_size) {
  std::vector<Change> changes;
  const auto keep = [&](DecodeResult& decoded) {
    std::ranges::move(decoded.changes, std::back_inserter(changes));
    return absl::OkStatus();
  };
  JsonStream stream(keep, chunk_size);
  const absl::Status status = stream.Feed(MakeStringReader(text));
  if (!status.ok() || !stream.Finish().ok()) return std::nullopt;
  return WriteChanges(changes);
}

std::optional<std::string> DecodeUnsplit(
    const std::vector<std::string>& documents) {
  Decoder decoder;
  DecodeResult decoded;
  for (const std::string& text : documents) {
    const absl::StatusOr<Json> json = decoder.parser().Parse(text);
    if (!json.ok() || !decoder.Decode(*json, {}, decoded).ok())
      return std::nullopt;
  }
  return WriteChanges(decoded.changes);
}

// Its items contain text like an item boundary, to cause invalid speculative
// splits.
std::string MakeAmbiguousList(Random& rng) {
  const std::string inner = MakeNodeJson("inner");
  std::vector<std::string> items(rng.Uniform(0, 25));
  for (std::string& item : items) {
    item = MakeNodeJson(StrCat("n", rng.Uniform(0, 999)));
    if (rng.Bernoulli(15))
      item.insert(item.size() - 1, StrCat(",\"x\":[", inner, ",", inner, "]"));
    if (rng.Bernoulli(15)) item.insert(item.size() - 1, R"(,"y":"\\\"]},{\\")");
    if (rng.Bernoulli(3)) item = R"({"metadata":{"name":"no-kind"}})";
  }
  return StrCat(R"({"items":[)", absl::StrJoin(items, ","),
                R"(],"kind":"NodeList"})");
}

TEST(JsonStream, MatchesUnsplitParsingForAnyChunkSize) {
  int rejected_count = 0;
  for (int seed = 0; seed < 600; ++seed) {
    Random rng(seed);
    std::vector<std::string> documents = {MakeAmbiguousList(rng),
                                          MakeAmbiguousList(rng)};
    if (std::string& corrupted = rng.Choose(documents); rng.Bernoulli(40)) {
      corrupted[rng.Uniform(10, std::ssize(corrupted) - 1)] =
          rng.ChooseOneOf({',', ']', '}', '{', '"', ' ', '\\'});
    }
    const std::optional<std::string> expected = DecodeUnsplit(documents);
    rejected_count += expected ? 0 : 1;
    ASSERT_EQ(DecodeInChunks(documents[0] + documents[1], rng.Uniform(1, 500)),
              expected)
        << seed;
  }
  EXPECT_GT(rejected_count, 100);
  EXPECT_LT(rejected_count, 300);
}

}  // namespace
}  // namespace hostwave::test
