#include "driver/file_lock.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "base/status.h"

namespace hostwave::run {
namespace {

constexpr flock kRunRange = {
    .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = 0, .l_len = 1};
// The rest of the file.
constexpr flock kSqliteRange = {
    .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = 1, .l_len = 0};

bool SetRunLock(int fd, decltype(flock::l_type) type) {
  flock range = kRunRange;
  range.l_type = type;
  return fcntl(fd, F_OFD_SETLK, &range) == 0;
}

bool HasConflictingLock(int fd, flock range) {
  return fcntl(fd, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

// The process's descriptors of journals.
class DescriptorPool {
 public:
  absl::StatusOr<int> Acquire(const std::string& path, int flags) {
    const std::scoped_lock lock(mutex_);
    const int access_mode = flags & O_ACCMODE;
    struct stat info = {};
    if (stat(path.c_str(), &info) == 0) {
      for (Entry& entry : entries_) {
        if (entry.is_in_use || entry.file != GetFileId(info) ||
            entry.access_mode != access_mode) {
          continue;
        }
        entry.is_in_use = true;
        return entry.fd;
      }
    }
    const int fd = open(path.c_str(), flags | O_CLOEXEC, 0600);
    if (fd < 0) return absl::ErrnoToStatus(errno, "cannot open the journal");
    fstat(fd, &info);
    entries_.push_back({fd, GetFileId(info), access_mode});
    return fd;
  }

  void Release(int fd) {
    const std::scoped_lock lock(mutex_);
    std::ranges::find(entries_, fd, &Entry::fd)->is_in_use = false;
    std::set<FileId> files_in_use;
    for (const Entry& entry : entries_) {
      if (entry.is_in_use) files_in_use.insert(entry.file);
    }
    std::erase_if(entries_, [&](const Entry& entry) {
      // The program may have SQLite connections of its own to the file.
      if (files_in_use.contains(entry.file) ||
          HasConflictingLock(entry.fd, kSqliteRange)) {
        return false;
      }
      close(entry.fd);
      return true;
    });
  }

 private:
  using FileId = std::pair<dev_t, ino_t>;
  struct Entry {
    int fd;
    FileId file;
    int access_mode;
    bool is_in_use = true;
  };

  static FileId GetFileId(const struct stat& info) {
    return {info.st_dev, info.st_ino};
  }

  std::mutex mutex_;
  std::vector<Entry> entries_;
};

DescriptorPool& GetDescriptorPool() {
  // Never destroyed, since a detached thread may read a journal during exit.
  static auto* const pool = new DescriptorPool;
  return *pool;
}

}  // namespace

FileLock::FileLock(const std::string& path, int flags)
    : fd_(GetDescriptorPool().Acquire(path, flags)) {}

FileLock::~FileLock() {
  if (is_held_) SetRunLock(*fd_, F_UNLCK);
  if (fd_.ok()) GetDescriptorPool().Release(*fd_);
}

absl::Status FileLock::Acquire() {
  HOSTWAVE_RETURN_IF_ERROR(fd_.status());
  is_held_ = SetRunLock(*fd_, F_WRLCK);
  if (is_held_) return absl::OkStatus();
  return errno == EAGAIN || errno == EACCES
             ? absl::FailedPreconditionError(
                   "the journal is in use by another run")
             : absl::ErrnoToStatus(errno, "cannot lock the journal");
}

bool FileLock::IsHeldByOther() const {
  return HasConflictingLock(*fd_, kRunRange);
}

bool FileLock::IsFileEmpty() const { return lseek(*fd_, 0, SEEK_END) == 0; }

}  // namespace hostwave::run
