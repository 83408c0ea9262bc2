#include "net/subprocess.h"

#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "base/times.h"

namespace hostwave {
namespace {

// An in-memory file. Unlike a pipe it never blocks its writer, and a grandchild
// process that keeps it open cannot block the reader.
class MemoryFile {
 public:
  MemoryFile() = default;
  MemoryFile(const MemoryFile&) = delete;
  ~MemoryFile() { close(fd_); }

  int fd() const { return fd_; }

  std::string ReadTail() const {
    const off_t size = std::max<off_t>(lseek(fd_, 0, SEEK_END), 0);
    std::string text(std::min<off_t>(size, 1 << 20), '\0');
    const ssize_t read_size =
        pread(fd_, text.data(), text.size(), size - text.size());
    text.resize(std::max<ssize_t>(read_size, 0));
    return text;
  }

 private:
  const int fd_ = memfd_create("hostwave", MFD_CLOEXEC);
};

std::vector<std::string> BuildEnvironment(const Subprocess& command) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!command.env.contains(text.substr(0, text.find('=')))) {
      entries.push_back(text);
    }
  }
  for (const auto& [name, value] : command.env) {
    entries.push_back(absl::StrCat(name, "=", value));
  }
  return entries;
}

std::vector<char*> ToCStringArray(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  for (const std::string& text : strings) {
    pointers.push_back(const_cast<char*>(text.c_str()));
  }
  pointers.push_back(nullptr);
  return pointers;
}

absl::StatusOr<pid_t> SpawnProcess(const Subprocess& command,
                                   const MemoryFile (&streams)[3]) {
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  const absl::Cleanup destroy = [&] {
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  };
  for (int stream = 0; stream < 3; ++stream) {
    posix_spawn_file_actions_adddup2(&actions, streams[stream].fd(), stream);
  }
  // Not every descriptor is close-on-exec: httplib's accepted sockets are not.
  posix_spawn_file_actions_addclosefrom_np(&actions, 3);
  // The child must not inherit blocked signals or an ignored SIGPIPE.
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGPIPE);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP |
                                            POSIX_SPAWN_SETSIGMASK |
                                            POSIX_SPAWN_SETSIGDEF);
  pid_t pid = 0;
  const int error =
      posix_spawnp(&pid, command.argv[0].c_str(), &actions, &attributes,
                   ToCStringArray(command.argv).data(),
                   ToCStringArray(BuildEnvironment(command)).data());
  if (error != 0) return absl::ErrnoToStatus(error, command.argv[0]);
  return pid;
}

absl::StatusOr<int> WaitForExit(pid_t pid, const Subprocess& command) {
  const absl::Time deadline = absl::Now() + command.timeout;
  absl::Duration poll_interval = absl::Microseconds(500);
  int status = 0;
  pid_t exited_pid = 0;
  while ((exited_pid = waitpid(pid, &status, WNOHANG)) == 0) {
    if (command.stop.stop_requested() || absl::Now() > deadline) {
      kill(-pid, SIGKILL);
      waitpid(pid, nullptr, 0);
      if (command.stop.stop_requested()) return absl::CancelledError("stopped");
      return absl::DeadlineExceededError(
          absl::StrCat(command.argv[0], " did not end within ",
                       FormatShortDuration(command.timeout)));
    }
    absl::SleepFor(poll_interval);
    poll_interval = std::min(1.5 * poll_interval, absl::Milliseconds(50));
  }
  if (exited_pid < 0) return absl::ErrnoToStatus(errno, command.argv[0]);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace

absl::StatusOr<SubprocessResult> RunSubprocess(const Subprocess& command) {
  if (command.argv.empty()) return Invalid("the command is empty");
  const MemoryFile streams[3];
  if (pwrite(streams[0].fd(), command.input.data(), command.input.size(), 0) !=
      std::ssize(command.input)) {
    return absl::ErrnoToStatus(errno, command.argv[0]);
  }
  HOSTWAVE_ASSIGN_OR_RETURN(const pid_t pid, SpawnProcess(command, streams));
  HOSTWAVE_ASSIGN_OR_RETURN(const int exit_code, WaitForExit(pid, command));
  return SubprocessResult{exit_code, streams[1].ReadTail(),
                          streams[2].ReadTail()};
}

std::string GetEnv(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace hostwave
