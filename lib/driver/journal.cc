#include "hostwave/journal.h"

#include <fcntl.h>
#include <sqlite3.h>

#include <random>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "driver/file_lock.h"

namespace hostwave {
namespace run {

// A minimal SQLite connection.
class Database {
 public:
  using Rows = std::vector<std::string>;

  // The file must exist.
  static absl::StatusOr<Database> Open(const std::string& path) {
    sqlite3* handle = nullptr;
    // SQLite gives names like ":memory:" and "file:x" meanings of their own.
    const std::string file = path.starts_with('/') ? path : "./" + path;
    const int code =
        sqlite3_open_v2(file.c_str(), &handle, SQLITE_OPEN_READWRITE, nullptr);
    Database database;
    database.db_.reset(handle);
    if (code != SQLITE_OK) return database.GetLastError();
    sqlite3_busy_timeout(handle, 30'000);
    return database;
  }

  // Runs one statement with blobs for its parameters, and returns the first
  // column of its rows.
  absl::StatusOr<Rows> Query(
      const std::string& sql,
      std::initializer_list<absl::string_view> blobs = {}) {
    sqlite3_stmt* statement = nullptr;
    const absl::Cleanup finalize = [&statement] {
      sqlite3_finalize(statement);
    };
    if (sqlite3_prepare_v2(db_.get(), sql.c_str(), -1, &statement, nullptr) !=
        SQLITE_OK)
      return GetLastError();
    for (int index = 0; absl::string_view blob : blobs) {
      if (sqlite3_bind_blob64(statement, ++index,
                              blob.empty() ? "" : blob.data(), blob.size(),
                              SQLITE_STATIC) != SQLITE_OK) {
        return GetLastError();
      }
    }
    Rows rows;
    int code;
    while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
      const auto* bytes =
          static_cast<const char*>(sqlite3_column_blob(statement, 0));
      rows.emplace_back(bytes, bytes + sqlite3_column_bytes(statement, 0));
    }
    if (code != SQLITE_DONE) return GetLastError();
    return rows;
  }

  absl::Status Execute(const std::string& sql,
                       std::initializer_list<absl::string_view> blobs = {}) {
    return Query(sql, blobs).status();
  }
  // `begin` is the statement that opens the transaction.
  absl::Status Transact(const char* begin,
                        absl::FunctionRef<absl::Status()> body) {
    HOSTWAVE_RETURN_IF_ERROR(Execute(begin));
    absl::Status status = body();
    if (status.ok()) status = Execute("COMMIT");
    if (!status.ok()) Execute("ROLLBACK").IgnoreError();
    return status;
  }

 private:
  absl::Status GetLastError() const {
    const int code = sqlite3_errcode(db_.get());
    const char* message = sqlite3_errmsg(db_.get());
    return code == SQLITE_NOTADB || code == SQLITE_CORRUPT ||
                   code == SQLITE_ERROR
               ? Invalid("not a journal, or a damaged one (", message, ")")
               : absl::UnavailableError(message);
  }

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> db_{nullptr, sqlite3_close};
};

}  // namespace run

namespace {

using run::Database;
using run::FileLock;
using Rows = Database::Rows;

constexpr char kApplicationId[] = "1215788918";
// The version of the table. The stored Progress has its own format version.
constexpr int kSchemaVersion = 1;
constexpr char kInsertSql[] = "INSERT OR REPLACE INTO entries VALUES (?, ?, ?)";
constexpr char kSelectSql[] =
    "SELECT value FROM entries WHERE kind = ? ORDER BY name";

absl::Status CheckFormat(Database& db) {
  HOSTWAVE_ASSIGN_OR_RETURN(const Rows id, db.Query("PRAGMA application_id"));
  if (id.at(0) != kApplicationId) return Invalid("not a hostwave journal");
  HOSTWAVE_ASSIGN_OR_RETURN(const Rows version,
                            db.Query("PRAGMA user_version"));
  if (version.at(0) == absl::StrCat(kSchemaVersion)) return absl::OkStatus();
  return Invalid("the journal has format version ", version[0],
                 ", and this hostwave reads up to ", kSchemaVersion);
}

absl::Status Initialize(Database& db) {
  HOSTWAVE_RETURN_IF_ERROR(
      db.Execute(absl::StrCat("PRAGMA application_id = ", kApplicationId)));
  HOSTWAVE_RETURN_IF_ERROR(
      db.Execute(absl::StrCat("PRAGMA user_version = ", kSchemaVersion)));
  HOSTWAVE_RETURN_IF_ERROR(
      db.Execute("CREATE TABLE entries (kind BLOB, name BLOB, value BLOB, "
                 "PRIMARY KEY (kind, name))"));
  std::random_device random;
  v1::Progress header;
  header.set_format_version(kProgressFormatVersion);
  header.set_run(absl::StrCat("run-", absl::Hex(random(), absl::kZeroPad8),
                              absl::Hex(random(), absl::kZeroPad8)));
  return db.Execute(kInsertSql, {"header", "", header.SerializeAsString()});
}

// Parses the entries of one kind, each into the message from `add_message`.
absl::Status ReadEntries(
    Database& db, absl::string_view kind,
    absl::FunctionRef<google::protobuf::Message*()> add_message) {
  HOSTWAVE_ASSIGN_OR_RETURN(const Rows rows, db.Query(kSelectSql, {kind}));
  for (const std::string& row : rows) {
    if (!add_message()->ParseFromString(row))
      return Invalid("the journal's ", kind, " is damaged");
  }
  return absl::OkStatus();
}

absl::Status ReadHeader(Database& db, v1::Progress& progress) {
  HOSTWAVE_RETURN_IF_ERROR(
      ReadEntries(db, "header", [&] { return &progress; }));
  return progress.run().empty() ? Invalid("the journal names no run")
                                : absl::OkStatus();
}

absl::Status ReadProgress(Database& db, v1::Progress& progress) {
  HOSTWAVE_RETURN_IF_ERROR(ReadHeader(db, progress));
  HOSTWAVE_RETURN_IF_ERROR(
      ReadEntries(db, "unit", [&] { return progress.add_units(); }));
  return ReadEntries(db, "availability",
                     [&] { return progress.add_availability(); });
}

absl::StatusOr<bool> ReadPaused(Database& db) {
  HOSTWAVE_ASSIGN_OR_RETURN(const Rows rows, db.Query(kSelectSql, {"paused"}));
  return !rows.empty() && rows[0] == "1";
}

absl::Status WriteChanges(Database& db, const v1::Progress& changes) {
  for (const v1::Unit& unit : changes.units()) {
    HOSTWAVE_RETURN_IF_ERROR(
        db.Execute(kInsertSql, {"unit", unit.id(), unit.SerializeAsString()}));
  }
  for (const v1::Availability& entry : changes.availability()) {
    HOSTWAVE_RETURN_IF_ERROR(db.Execute(
        kInsertSql, {"availability", entry.name(), entry.SerializeAsString()}));
  }
  v1::Progress header = changes;
  header.clear_units();
  header.clear_availability();
  return db.Execute(kInsertSql, {"header", "", header.SerializeAsString()});
}

absl::StatusOr<Journal::Contents> ReadContents(const std::string& path) {
  const FileLock lock(path, O_RDONLY);
  HOSTWAVE_RETURN_IF_ERROR(lock.open_status());
  HOSTWAVE_ASSIGN_OR_RETURN(Database db, Database::Open(path));
  Journal::Contents contents{.in_use = lock.IsHeldByOther()};
  HOSTWAVE_RETURN_IF_ERROR(db.Transact("BEGIN", [&] {
    HOSTWAVE_RETURN_IF_ERROR(CheckFormat(db));
    HOSTWAVE_ASSIGN_OR_RETURN(contents.paused, ReadPaused(db));
    HOSTWAVE_RETURN_IF_ERROR(
        ReadEntries(db, "plan", [&] { return &contents.plan; }));
    return ReadProgress(db, contents.progress);
  }));
  return contents;
}

absl::Status WritePaused(const std::string& path, bool paused) {
  const FileLock lock(path, O_RDONLY);
  HOSTWAVE_RETURN_IF_ERROR(lock.open_status());
  HOSTWAVE_ASSIGN_OR_RETURN(Database db, Database::Open(path));
  HOSTWAVE_RETURN_IF_ERROR(CheckFormat(db));
  return db.Execute(kInsertSql, {"paused", "", paused ? "1" : "0"});
}

}  // namespace

struct Journal::State {
  State(const std::string& file, int flags) : path(file), lock(file, flags) {}

  absl::Status Open(const v1::Plan* revised) {
    HOSTWAVE_RETURN_IF_ERROR(lock.Acquire());
    HOSTWAVE_ASSIGN_OR_RETURN(db, Database::Open(path));
    // EXTRA also syncs the removal of the rollback file, which is the commit.
    HOSTWAVE_RETURN_IF_ERROR(db.Execute("PRAGMA synchronous = EXTRA"));
    return db.Transact("BEGIN IMMEDIATE", [&] {
      if (revised != nullptr && lock.IsFileEmpty())
        HOSTWAVE_RETURN_IF_ERROR(Initialize(db));
      HOSTWAVE_RETURN_IF_ERROR(CheckFormat(db));
      v1::Progress header;
      HOSTWAVE_RETURN_IF_ERROR(ReadHeader(db, header));
      run = header.run();
      HOSTWAVE_RETURN_IF_ERROR(ReadEntries(db, "plan", [&] { return &plan; }));
      return revised != nullptr ? Revise(*revised) : absl::OkStatus();
    });
  }

  absl::Status Revise(const v1::Plan& revised) {
    const std::string& stored_uid = plan.cluster().uid();
    const std::string& revised_uid = revised.cluster().uid();
    if (!stored_uid.empty() && !revised_uid.empty() &&
        stored_uid != revised_uid) {
      return absl::FailedPreconditionError(
          "the journal belongs to a run on another cluster than the plan's");
    }
    plan = revised;
    return db.Execute(kInsertSql, {"plan", "", plan.SerializeAsString()});
  }

  std::string path;
  FileLock lock;
  Database db;
  std::string run;
  v1::Plan plan;
};

Journal::Journal(std::unique_ptr<State> state) : state_(std::move(state)) {}
Journal::~Journal() = default;

absl::StatusOr<std::unique_ptr<Journal>> Journal::Open(const std::string& path,
                                                       const v1::Plan& plan) {
  auto state = std::make_unique<State>(path, O_RDWR | O_CREAT);
  HOSTWAVE_RETURN_IF_ERROR(AddContext(path, state->Open(&plan)));
  return std::unique_ptr<Journal>(new Journal(std::move(state)));
}

absl::StatusOr<std::unique_ptr<Journal>> Journal::Open(
    const std::string& path) {
  auto state = std::make_unique<State>(path, O_RDWR);
  HOSTWAVE_RETURN_IF_ERROR(AddContext(path, state->Open(nullptr)));
  return std::unique_ptr<Journal>(new Journal(std::move(state)));
}

absl::StatusOr<Journal::Contents> Journal::Read(const std::string& path) {
  return AddContext(path, ReadContents(path));
}

absl::Status Journal::SetPaused(const std::string& path, bool paused) {
  return AddContext(path, WritePaused(path, paused));
}

const std::string& Journal::run() const { return state_->run; }
const v1::Plan& Journal::plan() const { return state_->plan; }
bool Journal::paused() { return ReadPaused(state_->db).value_or(true); }

absl::StatusOr<v1::Progress> Journal::Load() {
  v1::Progress progress;
  HOSTWAVE_RETURN_IF_ERROR(
      AddContext(state_->path, ReadProgress(state_->db, progress)));
  return progress;
}

absl::Status Journal::Save(const v1::Progress& changes) {
  Database& db = state_->db;
  return AddContext(state_->path, db.Transact("BEGIN IMMEDIATE", [&] {
    return WriteChanges(db, changes);
  }));
}

}  // namespace hostwave
