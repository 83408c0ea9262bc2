#ifndef HOSTWAVE_JOURNAL_H_
#define HOSTWAVE_JOURNAL_H_

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "hostwave/run.h"

namespace hostwave {

// A run's plan and progress in an SQLite file. An open Journal locks the file
// until it is destroyed or its process dies. One thread calls it at a time.
// Every error names the file.
class Journal final : public ProgressStore {
 public:
  struct Contents {
    v1::Plan plan;
    v1::Progress progress;
    bool paused = false;
    // Some process has it open.
    bool in_use = false;
  };

  // Opens the file, or creates it with a new name for its run, and stores
  // `plan` in place of any earlier one. FailedPrecondition if it is in use or
  // belongs to another cluster.
  static absl::StatusOr<std::unique_ptr<Journal>> Open(const std::string& path,
                                                       const v1::Plan& plan);
  // Opens a file that exists, with the plan that it holds.
  static absl::StatusOr<std::unique_ptr<Journal>> Open(const std::string& path);
  ~Journal() override;

  // These two work from any process, while the journal is in use or not.
  static absl::StatusOr<Contents> Read(const std::string& path);
  static absl::Status SetPaused(const std::string& path, bool paused);

  // The run's name: a valid label value, unique to this file.
  const std::string& run() const;
  const v1::Plan& plan() const;
  // For RunOptions::paused. True also if the file cannot be read.
  bool paused();

  absl::StatusOr<v1::Progress> Load() override;
  absl::Status Save(const v1::Progress& changes) override;

 private:
  struct State;
  explicit Journal(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace hostwave

#endif  // HOSTWAVE_JOURNAL_H_
