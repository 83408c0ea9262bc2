#ifndef HOSTWAVE_LIB_DRIVER_FILE_LOCK_H_
#define HOSTWAVE_LIB_DRIVER_FILE_LOCK_H_

#include <string>

#include "absl/status/statusor.h"

namespace hostwave::run {

// The lock that a run holds on its journal: one byte of the file that SQLite
// does not lock. It belongs to an open file description, so it ends with the
// process and also excludes a second FileLock in the same one.
//
// Closing any descriptor of a file releases all of the process's POSIX locks on
// it, SQLite's included. A descriptor therefore stays open, for reuse, while
// the file has another FileLock or an SQLite lock. A FileLock must outlive the
// Database that is opened beside it. Different objects are thread-safe.
class FileLock {
 public:
  // Opens `path` with the `flags` of open(2), and takes no lock.
  FileLock(const std::string& path, int flags);
  FileLock(const FileLock&) = delete;
  ~FileLock();

  absl::Status open_status() const { return fd_.status(); }
  // FailedPrecondition if another FileLock, in any process, holds it.
  absl::Status Acquire();
  // Both require an OK open_status().
  bool IsHeldByOther() const;
  bool IsFileEmpty() const;

 private:
  const absl::StatusOr<int> fd_;
  bool is_held_ = false;
};

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_DRIVER_FILE_LOCK_H_
