#include "hostwave/journal.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "fixtures/simulation_fixture.h"
#include "support/paths.h"

namespace hostwave::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;

class JournalTest : public SimulationTest {
 protected:
  void SetUp() override {
    fs::remove(path_);
    AddService(3, 1);
    Add(fleet_, ClusterFacts{.uid = "ours"});
    Start();
  }
  void TearDown() override { fs::remove(path_); }

  std::string GetOpenError() {
    return std::string(Journal::Open(path_, plan_).status().message());
  }

  void ExecuteSql(const char* sql) {
    sqlite3* db = nullptr;
    sqlite3_open(path_.c_str(), &db);
    EXPECT_EQ(sqlite3_exec(db, sql, nullptr, nullptr, nullptr), SQLITE_OK);
    sqlite3_close(db);
  }

  const std::string path_ =
      testing::TempDir() + std::to_string(getpid()) + ".journal";
};

TEST_F(JournalTest, ResumesARunAndIsReadableWhileInUse) {
  auto journal = Journal::Open(path_, plan_).value();
  const std::string run = journal->run();
  options_.store = journal.get();
  RunUntil(v1::Action::kStartMaintenance);
  const Journal::Contents contents = Journal::Read(path_).value();
  EXPECT_TRUE(contents.in_use);
  EXPECT_EQ(contents.plan.SerializeAsString(), plan_.SerializeAsString());
  EXPECT_EQ(
      node(MakeReport(contents.progress).held().cordoned_nodes().at(0)).held_by,
      run);
  EXPECT_THAT(GetOpenError(), HasSubstr("in use"));
  EXPECT_FALSE(journal->paused());
  EXPECT_TRUE(Journal::SetPaused(path_, true).ok());
  EXPECT_TRUE(journal->paused());

  journal.reset();
  EXPECT_FALSE(Journal::Read(path_).value().in_use);
  journal = Journal::Open(path_).value();
  options_.store = journal.get();
  EXPECT_EQ(RunPlan().run(), run);
  EXPECT_TRUE(MakeReport(journal->Load().value()).ok());
  ExpectClean();
}

TEST_F(JournalTest, KeepsSqliteLocksWhenReadPausedOrOpenedAgain) {
  auto journal = Journal::Open(path_, plan_).value();
  // An open file description sees this process's POSIX locks as others do.
  const int probe_fd = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  const auto has_sqlite_lock = [probe_fd] {
    flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = 1};
    return fcntl(probe_fd, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
  };
  sqlite3* db = nullptr;
  sqlite3_open(path_.c_str(), &db);
  const auto execute_sql = [db](const char* sql) {
    EXPECT_EQ(sqlite3_exec(db, sql, nullptr, nullptr, nullptr), SQLITE_OK);
  };

  execute_sql("BEGIN IMMEDIATE");
  ASSERT_TRUE(has_sqlite_lock());
  EXPECT_TRUE(Journal::Read(path_).value().in_use);
  EXPECT_TRUE(has_sqlite_lock()) << "after Read";
  EXPECT_THAT(GetOpenError(), HasSubstr("in use"));
  EXPECT_TRUE(has_sqlite_lock()) << "after Open";
  journal.reset();
  EXPECT_FALSE(Journal::Read(path_).value().in_use);
  EXPECT_TRUE(has_sqlite_lock()) << "after the destructor";
  execute_sql("ROLLBACK");

  // SetPaused waits for the write lock, so this one is a read lock on a journal
  // that it rejects before writing.
  execute_sql("PRAGMA user_version = 2; BEGIN; SELECT * FROM entries");
  EXPECT_FALSE(Journal::SetPaused(path_, true).ok());
  EXPECT_TRUE(has_sqlite_lock()) << "after SetPaused";
  sqlite3_close(db);
  close(probe_fd);
}

TEST_F(JournalTest, LeaksNoDescriptorWhenPolled) {
  const auto count_descriptors = [] {
    return std::ranges::distance(fs::directory_iterator("/proc/self/fd"));
  };
  const auto initial_count = count_descriptors();
  auto journal = Journal::Open(path_, plan_).value();
  EXPECT_TRUE(Journal::Read(path_).ok());
  const auto open_count = count_descriptors();
  for (int i = 0; i < 10; ++i) EXPECT_TRUE(Journal::Read(path_).ok());
  EXPECT_EQ(count_descriptors(), open_count);
  journal.reset();
  EXPECT_LE(count_descriptors(), initial_count);
}

TEST_F(JournalTest, IsUnlockedImmediatelyAfterAKill) {
  EXPECT_EXIT(
      {
        const auto journal = Journal::Open(path_, plan_);
        if (journal.ok()) std::raise(SIGKILL);
      },
      testing::KilledBySignal(SIGKILL), "");
  EXPECT_TRUE(Journal::Open(path_).ok());
}

TEST_F(JournalTest, RejectsAnotherClustersPlanAndANewerFormat) {
  EXPECT_EQ(GetOpenError(), "");
  plan_.mutable_cluster()->set_uid("theirs");
  EXPECT_THAT(GetOpenError(), HasSubstr("another cluster"));
  ExecuteSql("PRAGMA user_version = 2");
  EXPECT_THAT(GetOpenError(),
              AllOf(HasSubstr(path_), HasSubstr("format version 2")));
}

TEST_F(JournalTest, LeavesOtherFilesUnchanged) {
  EXPECT_TRUE(absl::IsNotFound(Journal::Read(path_).status()));
  EXPECT_FALSE(Journal::SetPaused(path_, true).ok());
  EXPECT_FALSE(fs::exists(path_));
  for (const std::string text : {"\n", "{\"tasks\": []}"}) {
    std::ofstream(path_) << text;
    EXPECT_THAT(GetOpenError(), HasSubstr("journal"));
    EXPECT_EQ(fs::file_size(path_), text.size());
  }
  fs::remove(path_);
  ExecuteSql("CREATE TABLE mine (x)");
  EXPECT_THAT(GetOpenError(), HasSubstr("not a hostwave journal"));
}

TEST_F(JournalTest, FormatVersionOneOpensAndResumes) {
  fs::copy_file(GetSourcePath("tests/data/format-v1/run.journal"), path_);
  const auto journal = Journal::Open(path_).value();
  plan_ = journal->plan();
  const v1::RunReport stored = MakeReport(journal->Load().value());
  EXPECT_EQ(stored.units_waiting(), 2);
  EXPECT_EQ(stored.irrevocable_size(), 1);
  options_.store = journal.get();
  const v1::RunReport report = RunPlan();
  EXPECT_TRUE(report.ok()) << report.summary();
  EXPECT_EQ(report.units_size(), 3);
}

}  // namespace
}  // namespace hostwave::test
