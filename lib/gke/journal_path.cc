#include "gke/journal_path.h"

#include <algorithm>
#include <filesystem>
#include <system_error>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "hostwave/journal.h"
#include "net/http.h"
#include "net/subprocess.h"

namespace hostwave {
namespace {

namespace fs = std::filesystem;

fs::path GetJournalDirectory(const std::string& cluster_uid) {
  fs::path state = GetEnv("XDG_STATE_HOME");
  if (state.empty()) state = fs::path(GetEnv("HOME")) / ".local/state";
  return state / "hostwave" / UrlEscape(cluster_uid);
}

std::string MakeJournalPath(const fs::path& directory, int number) {
  return directory / absl::StrCat(number, ".db");
}

// 0 if there is none.
int FindHighestNumber(const fs::path& directory) {
  int highest = 0;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(directory, ignored)) {
    const fs::path& file = entry.path();
    int number = 0;
    if (file.extension() == ".db" &&
        absl::SimpleAtoi(file.stem().string(), &number)) {
      highest = std::max(highest, number);
    }
  }
  return highest;
}

bool NeedsNewJournal(const Journal::Contents& journal, const v1::Plan& plan) {
  const v1::RunReport report = MakeReport(journal.progress);
  if (journal.in_use || report.held().ByteSizeLong() != 0) return false;
  return report.state() == v1::RUN_ABORTED ||
         (report.state() != v1::RUN_UNFINISHED &&
          !IsSamePlan(journal.plan, plan));
}

}  // namespace

absl::StatusOr<std::string> FindLatestJournal(const std::string& cluster_uid) {
  const fs::path directory = GetJournalDirectory(cluster_uid);
  const int number = FindHighestNumber(directory);
  if (number > 0) return MakeJournalPath(directory, number);
  return absl::NotFoundError(
      absl::StrCat("no run on this cluster has a journal in ",
                   directory.string(), "; specify a journal path"));
}

absl::StatusOr<std::string> ChooseJournalPath(const std::string& cluster_uid,
                                              const v1::Plan& plan) {
  const fs::path directory = GetJournalDirectory(cluster_uid);
  std::error_code error;
  if (fs::create_directories(directory, error); error) {
    return Invalid("cannot keep a journal in ", directory.string(), ": ",
                   error.message(), "; specify a journal path");
  }
  const int number = std::max(FindHighestNumber(directory), 1);
  // If Read fails, Journal::Open later creates the file or reports the error.
  const absl::StatusOr<Journal::Contents> latest =
      Journal::Read(MakeJournalPath(directory, number));
  return MakeJournalPath(
      directory,
      latest.ok() && NeedsNewJournal(*latest, plan) ? number + 1 : number);
}

bool IsSamePlan(v1::Plan a, v1::Plan b) {
  a.mutable_cluster()->clear_uid();
  b.mutable_cluster()->clear_uid();
  return a.SerializeAsString() == b.SerializeAsString();
}

}  // namespace hostwave
