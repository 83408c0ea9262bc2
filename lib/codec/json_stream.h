#ifndef HOSTWAVE_LIB_CODEC_JSON_STREAM_H_
#define HOSTWAVE_LIB_CODEC_JSON_STREAM_H_

#include <cstddef>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/file.h"
#include "base/json_scanner.h"
#include "codec/decoder.h"
#include "codec/decoder_pool.h"

namespace hostwave {

// Decodes concatenated JSON documents of any size in bounded memory: it splits
// each top-level array, or `items`, into chunks of complete items, which worker
// threads parse.
//
// Scanning every byte for item boundaries costs more than parsing. So it splits
// speculatively, at a comma followed by the same text as the previous boundary,
// and the parser validates the split: a chunk that begins at an item is valid
// JSON only if it also ends at one. After a parse error, it reads the list
// again from that chunk in the next SplitMode.
class JsonStream {
 public:
  // Called in order, on the caller's thread.
  using Sink = absl::FunctionRef<absl::Status(DecodeResult&)>;

  static constexpr size_t kChunkSize = size_t{256} << 10;
  static constexpr size_t kMaxObjectSize = size_t{256} << 20;

  explicit JsonStream(Sink sink, size_t chunk_size = kChunkSize);
  ~JsonStream();

  // Consumes input until `read` returns 0.
  absl::Status Feed(ReadFunction read);
  // Fails if the text ends within a document.
  absl::Status Finish();
  bool saw_document() const { return saw_document_; }

 private:
  struct Chunk;
  enum class SplitMode { kSpeculative, kScan, kSingleItem };

  absl::string_view text() const { return {buffer_.data(), end_}; }
  absl::Status ProcessBuffer(bool at_end);
  // Each returns whether more of the buffered text can be processed.
  absl::StatusOr<bool> ScanEnvelope();
  absl::StatusOr<bool> SplitByPattern(bool at_end);
  absl::StatusOr<bool> SplitByScan();
  absl::Status BeginList();
  absl::Status EndDocument();
  absl::Status SubmitChunk(size_t position);
  absl::Status DeliverChunks(size_t max_pending);
  absl::Status DeliverChunk(Chunk& chunk);
  void Rewind();

  Sink sink_;
  const size_t chunk_size_;

  // [start_, end_) is the text not yet in a chunk or in `envelope_`. One byte
  // before it is reserved for a chunk's opening bracket.
  std::string buffer_ = " ";
  size_t start_ = 1;
  size_t end_ = 1;
  size_t bytes_fed_ = 0;
  JsonScanner scanner_{.position = 1};

  // The document so far, without its items.
  std::string envelope_;
  bool saw_document_ = false;
  Decoder decoder_;

  bool in_list_ = false;
  int list_depth_ = 0;  // 0 until the document's list begins.
  SplitMode mode_ = SplitMode::kSpeculative;
  std::string separator_;  // The pattern to split at; empty while scanning.
  size_t items_read_ = 0;
  bool after_comma_ = false;
  ObjectType item_type_;
  bool kind_may_follow_ = false;
  std::deque<std::unique_ptr<Chunk>> pending_;
  std::vector<std::unique_ptr<Chunk>> free_;
  // Chunks whose items have no kind, kept until the list's kind is read.
  std::deque<std::string> untyped_;
  DecoderPool pool_;  // Last, since its jobs use the other members.
};

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_CODEC_JSON_STREAM_H_
