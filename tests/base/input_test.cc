// Files and YAML.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "base/file.h"
#include "base/yaml.h"

namespace hostwave {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

std::string ConvertYaml(const std::string& yaml) {
  const absl::StatusOr<std::string> json = YamlToJson(yaml);
  return json.ok() ? *json : json.status().ToString();
}

TEST(Yaml, ScalarsKeepTheirTypesAndSourceText) {
  EXPECT_EQ(
      ConvertYaml("[1.30, -2, 1e3, '3', 08, yes, True, ~, 48h, 12e45678, !!str "
                  "4, \"\\t\"]"),
      R"([1.30,-2,1e3,"3","08","yes",true,null,"48h","12e45678","4","\u0009"])");
  EXPECT_EQ(ConvertYaml("# nothing"), "null");
}

TEST(Yaml, AliasesAndMergesAreExpanded) {
  EXPECT_EQ(
      ConvertYaml("a: &a {x: 1, y: &y [2]}\nb: {<<: [*a, {z: *y}], x: 3}"),
      R"({"a":{"x":1,"y":[2]},"b":{"x":3,"y":[2],"z":[2]}})");
}

TEST(Yaml, AnErrorGivesItsLine) {
  EXPECT_THAT(ConvertYaml("a: 1\nb: [\n"), HasSubstr("line 3"));
  EXPECT_THAT(ConvertYaml("a: &a [*a]"), HasSubstr("line 1: *a has no anchor"));
  EXPECT_THAT(ConvertYaml("a: caf\xE9 noir"), HasSubstr("not UTF-8"));
  EXPECT_THAT(ConvertYaml("a: 1\n---\nb: 2"), HasSubstr("2 documents"));
}

TEST(Yaml, RejectsDeepNestingAndExponentialAliases) {
  EXPECT_THAT(ConvertYaml(std::string(1000000, '[')),
              HasSubstr("limit of 100 levels"));
  std::string aliases = "a0: &a0 [x, x]\n";
  for (int i = 1; i < 60; ++i)
    absl::StrAppend(&aliases, "a", i, ": &a", i,
                    absl::StrCat(" [*a", i - 1, ", *a", i - 1, "]\n"));
  EXPECT_THAT(ConvertYaml(aliases), HasSubstr("aliases expand past the limit"));
}

class FileTest : public testing::Test {
 protected:
  FileTest() { fs::create_directory(directory); }
  ~FileTest() override { fs::remove_all(directory); }

  const fs::path directory =
      fs::temp_directory_path() / absl::StrCat("hostwave-file-", getpid());
  const fs::path path = directory / "plan.json";
};

TEST_F(FileTest, WritingKeepsLinksAndPermissions) {
  ASSERT_TRUE(WriteFile(path, "old").ok());
  fs::permissions(path, fs::perms::owner_all);
  fs::create_symlink(path, directory / "link");
  ASSERT_TRUE(WriteFile(directory / "link", "new").ok());
  EXPECT_EQ(ReadFile(path).value(), "new");
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_all);
}

TEST_F(FileTest, AFailedWriteLeavesOnlyTheOldFile) {
  ASSERT_TRUE(WriteFile(path, "old").ok());
  const auto write_past_size_limit = [this] {
    const rlimit limit{100, 100};
    setrlimit(RLIMIT_FSIZE, &limit);
    std::signal(SIGXFSZ, SIG_IGN);
    _exit(WriteFile(path, std::string(200, 'x')).ok() ? 0 : 1);
  };
  EXPECT_EXIT(write_past_size_limit(), testing::ExitedWithCode(1), "");
  EXPECT_EQ(ReadFile(path).value(), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(directory), {}), 1);
}

TEST_F(FileTest, SigkillDuringAWriteLeavesOnlyTheOldFile) {
  const int unnamed = open(directory.c_str(), O_WRONLY | O_TMPFILE, 0600);
  if (unnamed < 0) GTEST_SKIP() << "this file system has no O_TMPFILE";
  close(unnamed);
  ASSERT_TRUE(WriteFile(path, "old").ok());
  const auto kill_during_write = [this] {
    const rlimit limit{100, 100};
    setrlimit(RLIMIT_FSIZE, &limit);
    std::signal(SIGXFSZ, [](int) { raise(SIGKILL); });
    WriteFile(path, std::string(200, 'x')).IgnoreError();
  };
  EXPECT_EXIT(kill_during_write(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(ReadFile(path).value(), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(directory), {}), 1);
}

TEST_F(FileTest, AnErrorNamesTheFile) {
  EXPECT_THAT(ReadFile(directory).status().ToString(),
              HasSubstr(directory.string() + ": cannot read it: Is a dir"));
  ASSERT_TRUE(WriteFile(path, "").ok());
  fs::resize_file(path, (1 << 20) + 1);
  for (const std::string large : {path.c_str(), "/dev/zero"}) {
    EXPECT_THAT(ReadFile(large, 1 << 20).status().ToString(),
                HasSubstr(large + ": it is over the limit of 1 MiB"));
  }
}

}  // namespace
}  // namespace hostwave
