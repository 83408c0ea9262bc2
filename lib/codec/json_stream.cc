#include "codec/json_stream.h"

#include <algorithm>
#include <future>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/yaml.h"

namespace hostwave {
namespace {

constexpr size_t kNotFound = absl::string_view::npos;

bool EndsWithItemsKey(absl::string_view text) {
  text = absl::StripTrailingAsciiWhitespace(text);
  if (!absl::ConsumeSuffix(&text, ":")) return false;
  return absl::EndsWith(absl::StripTrailingAsciiWhitespace(text), "\"items\"");
}

// Returns `text`, which begins at a comma, up to the next item's second colon;
// empty if that is not within 256 bytes.
std::string ExtractSeparator(absl::string_view text) {
  text = text.substr(0, 256);
  const size_t first = text.find(':');
  const size_t second = first == kNotFound ? first : text.find(':', first + 1);
  return second == kNotFound ? "" : std::string(text.substr(0, second));
}

// Strips what separates concatenated files: whitespace, "---" and a BOM.
void StripDelimiters(std::string& text) {
  absl::string_view rest = text;
  do {
    rest = absl::StripLeadingAsciiWhitespace(rest);
  } while (absl::ConsumePrefix(&rest, "---") ||
           absl::ConsumePrefix(&rest, "\xEF\xBB\xBF"));
  text.erase(0, text.size() - rest.size());
}

// " (NAME)" for the first name in JSON that cannot be parsed.
std::string FormatNameHint(absl::string_view text) {
  constexpr absl::string_view kKey = "\"name\"";
  const size_t key = text.find(kKey);
  const size_t open =
      key == kNotFound ? key : text.find('"', key + kKey.size());
  const size_t close = open == kNotFound ? open : text.find('"', open + 1);
  if (close == kNotFound || close - key > 300) return "";
  return absl::StrCat(" (", text.substr(open + 1, close - open - 1), ")");
}

}  // namespace

// Consecutive items, with the byte on each side overwritten by a bracket.
struct JsonStream::Chunk {
  absl::string_view array() const {
    return {buffer.data() + open, close - open + 1};
  }

  void Decode(Decoder& decoder, const ObjectType& type, bool kind_may_follow) {
    decoded.Clear();
    item_count = 0;
    lacks_kind = false;
    const absl::StatusOr<Json> parsed =
        decoder.parser().Parse(array(), /*is_padded=*/true);
    well_formed = parsed.ok();
    status = parsed.status();
    if (!well_formed) return;
    const Json::List list = parsed->GetItems();
    lacks_kind =
        kind_may_follow && std::ranges::any_of(list, [](const Json& item) {
          return item.is_object() && !item["kind"];
        });
    if (lacks_kind) return;
    decoded.changes.reserve(list.size());
    for (; item_count < list.size(); ++item_count) {
      status = decoder.Decode(list[item_count], type, decoded);
      if (!status.ok()) return;
    }
  }

  std::string buffer;
  size_t open = 0;
  size_t close = 0;
  char terminator = ',';  // The original byte at `close`.

  DecodeResult decoded;
  size_t item_count = 0;  // Decoded before the first error.
  bool well_formed = false;
  bool lacks_kind = false;
  absl::Status status;
  std::future<void> done;
};

JsonStream::JsonStream(Sink sink, size_t chunk_size)
    : sink_(sink), chunk_size_(chunk_size) {}

JsonStream::~JsonStream() = default;

absl::Status JsonStream::Feed(ReadFunction read) {
  while (true) {
    // Small texts, such as watch events, do not allocate a large buffer.
    const size_t size = std::min(chunk_size_, bytes_fed_ + 4096);
    buffer_.resize(
        std::max(buffer_.size(), end_ + size + JsonParser::kPadding));
    HOSTWAVE_ASSIGN_OR_RETURN(const size_t count,
                              read(buffer_.data() + end_, size));
    if (count == 0) return absl::OkStatus();
    end_ += count;
    bytes_fed_ += count;
    HOSTWAVE_RETURN_IF_ERROR(ProcessBuffer(/*at_end=*/false));
    if (end_ - start_ + envelope_.size() > kMaxObjectSize) {
      return Invalid(
          "an object is over the limit of 256 MiB, or lacks a closing bracket");
    }
  }
}

absl::Status JsonStream::Finish() {
  // DeliverChunks may detect an invalid split, and rewind.
  do {
    HOSTWAVE_RETURN_IF_ERROR(ProcessBuffer(/*at_end=*/true));
    HOSTWAVE_RETURN_IF_ERROR(DeliverChunks(0));
  } while (scanner_.position + 1 < end_);
  if (in_list_ || scanner_.depth > 0) {
    return Invalid("it is truncated: the JSON ends at byte ", bytes_fed_,
                   ", in the middle of ", in_list_ ? "a list" : "an object");
  }
  StripDelimiters(envelope_);
  if (!envelope_.empty()) {
    return Invalid("malformed JSON: other text follows the last document");
  }
  return absl::OkStatus();
}

absl::Status JsonStream::ProcessBuffer(bool at_end) {
  for (bool more = true; more;) {
    HOSTWAVE_ASSIGN_OR_RETURN(more, !in_list_ ? ScanEnvelope()
                                    : separator_.empty()
                                        ? SplitByScan()
                                        : SplitByPattern(at_end));
    if (scanner_.depth > kMaxNestingDepth) {
      return Invalid("nesting is over the limit of ", kMaxNestingDepth,
                     " levels");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> JsonStream::ScanEnvelope() {
  bool found = false;
  char last = 0;
  while (!found && scanner_.Next(text())) {
    last = buffer_[scanner_.position - 1];
    found = scanner_.depth <= 0 || (last == '[' && scanner_.depth <= 2) ||
            scanner_.depth > kMaxNestingDepth;
  }
  envelope_.append(buffer_, start_, scanner_.position - start_);
  start_ = scanner_.position;
  if (!found) {
    buffer_.replace(1, end_ - start_, buffer_, start_, end_ - start_);
    end_ -= start_ - 1;
    start_ = scanner_.position = 1;
    return false;
  }
  StripDelimiters(envelope_);
  if (scanner_.depth <= 0) {
    HOSTWAVE_RETURN_IF_ERROR(EndDocument());
  } else if (scanner_.depth == 1 ||
             (scanner_.depth == 2 &&
              EndsWithItemsKey({envelope_.data(), envelope_.size() - 1}))) {
    HOSTWAVE_RETURN_IF_ERROR(BeginList());
  }
  return true;
}

absl::Status JsonStream::BeginList() {
  const bool is_top_level = scanner_.depth == 1;
  if (list_depth_ > 0) return Invalid("the key \"items\" is given twice");
  HOSTWAVE_ASSIGN_OR_RETURN(
      const Json head,
      decoder_.parser().Parse(envelope_ + (is_top_level ? "]" : "]}")));
  HOSTWAVE_ASSIGN_OR_RETURN(
      item_type_, decoder_.ReadItemType(is_top_level ? Json() : head));
  kind_may_follow_ = !is_top_level && !head["kind"];
  in_list_ = true;
  list_depth_ = scanner_.depth;
  mode_ = SplitMode::kSpeculative;
  items_read_ = 0;
  after_comma_ = false;
  return absl::OkStatus();
}

absl::Status JsonStream::EndDocument() {
  const absl::StatusOr<Json> document = decoder_.parser().Parse(envelope_);
  if (!document.ok()) {
    return AddContext(
        absl::StrCat("the document that ends at byte ",
                     bytes_fed_ - (end_ - start_), FormatNameHint(envelope_)),
        document.status());
  }
  saw_document_ = true;
  list_depth_ = 0;
  envelope_.clear();
  DecodeResult decoded;
  HOSTWAVE_RETURN_IF_ERROR(decoder_.Decode(*document, {}, decoded));
  HOSTWAVE_RETURN_IF_ERROR(sink_(decoded));
  if (untyped_.empty()) return absl::OkStatus();

  HOSTWAVE_ASSIGN_OR_RETURN(const ObjectType type,
                            decoder_.ReadItemType(*document));
  for (; !untyped_.empty(); untyped_.pop_front()) {
    HOSTWAVE_ASSIGN_OR_RETURN(const Json items,
                              decoder_.parser().Parse(untyped_.front()));
    decoded.Clear();
    HOSTWAVE_RETURN_IF_ERROR(decoder_.Decode(items, type, decoded));
    HOSTWAVE_RETURN_IF_ERROR(sink_(decoded));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> JsonStream::SplitByPattern(bool at_end) {
  if (end_ - start_ < chunk_size_ && !at_end) return false;
  const size_t split = text().substr(start_).rfind(separator_);
  if (split != kNotFound) {
    HOSTWAVE_RETURN_IF_ERROR(SubmitChunk(start_ + split));
  } else {
    // A scan must begin at a validated split.
    separator_.clear();
    HOSTWAVE_RETURN_IF_ERROR(DeliverChunks(0));
  }
  return true;
}

absl::StatusOr<bool> JsonStream::SplitByScan() {
  while (scanner_.Next(text())) {
    const size_t last = scanner_.position - 1;
    if (scanner_.depth > kMaxNestingDepth) return true;
    if (scanner_.depth < list_depth_) {
      const SplitMode mode = mode_;
      HOSTWAVE_RETURN_IF_ERROR(SubmitChunk(last));
      HOSTWAVE_RETURN_IF_ERROR(DeliverChunks(0));
      if (mode_ != mode) return true;
      in_list_ = false;
      scanner_.depth = list_depth_ - 1;
      if (scanner_.depth == 0) HOSTWAVE_RETURN_IF_ERROR(EndDocument());
      return true;
    }
    if (scanner_.depth == list_depth_ && buffer_[last] == ',' &&
        (mode_ == SplitMode::kSingleItem || last - start_ >= chunk_size_ / 2)) {
      if (mode_ == SplitMode::kSpeculative)
        separator_ = ExtractSeparator(text().substr(last));
      HOSTWAVE_RETURN_IF_ERROR(SubmitChunk(last));
      return true;
    }
  }
  return false;
}

absl::Status JsonStream::SubmitChunk(size_t position) {
  if (free_.empty()) free_.push_back(std::make_unique<Chunk>());
  Chunk& chunk = *pending_.emplace_back(std::move(free_.back()));
  free_.pop_back();

  // The chunk takes the buffer; the short remainder is copied to another.
  const size_t rest = end_ - position - 1;
  buffer_.swap(chunk.buffer);
  buffer_.resize(std::max(buffer_.size(), 1 + rest + JsonParser::kPadding));
  chunk.buffer.copy(buffer_.data() + 1, rest, position + 1);
  chunk.open = start_ - 1;
  chunk.close = position;
  chunk.buffer[chunk.open] = '[';
  chunk.terminator = std::exchange(chunk.buffer[position], ']');
  start_ = 1;
  end_ = 1 + rest;
  scanner_ = {.position = 1, .depth = list_depth_};

  const bool must_wait =
      chunk.terminator != ',' || mode_ == SplitMode::kSingleItem;
  chunk.done = pool_.Submit(DecoderPool::Job([this, &chunk](Decoder& decoder) {
    chunk.Decode(decoder, item_type_, kind_may_follow_);
  }));
  return DeliverChunks(must_wait ? 0 : DecoderPool::GetCapacity() - 1);
}

// Delivers the oldest chunks, until `max_pending` remain or one fails to parse.
absl::Status JsonStream::DeliverChunks(size_t max_pending) {
  while (pending_.size() > max_pending) {
    Chunk& chunk = *pending_.front();
    pool_.Await(chunk.done);
    chunk.done.get();
    if (!chunk.well_formed && mode_ != SplitMode::kSingleItem) {
      Rewind();
      break;
    }
    HOSTWAVE_RETURN_IF_ERROR(DeliverChunk(chunk));
    free_.push_back(std::move(pending_.front()));
    pending_.pop_front();
  }
  return absl::OkStatus();
}

absl::Status JsonStream::DeliverChunk(Chunk& chunk) {
  const absl::string_view array = chunk.array();
  const bool blank =
      absl::StripAsciiWhitespace(array.substr(1, array.size() - 2)).empty();
  if (chunk.terminator == '}' ||
      (blank && (after_comma_ || chunk.terminator == ','))) {
    return Invalid(
        "malformed JSON: a comma or bracket is misplaced after item ",
        items_read_ + chunk.item_count);
  }
  after_comma_ = true;
  if (chunk.terminator == ']') envelope_ += ']';
  items_read_ += chunk.item_count;
  if (chunk.well_formed && (chunk.lacks_kind || !untyped_.empty())) {
    untyped_.emplace_back(array);
    return absl::OkStatus();
  }
  HOSTWAVE_RETURN_IF_ERROR(sink_(chunk.decoded));
  if (chunk.status.ok()) return absl::OkStatus();
  return AddContext(
      absl::StrCat("item ", items_read_ + 1,
                   chunk.well_formed ? "" : FormatNameHint(array)),
      chunk.status);
}

// Returns the text of the pending chunks to `buffer_`, for the next SplitMode.
void JsonStream::Rewind() {
  std::string restored = " ";
  for (const std::unique_ptr<Chunk>& chunk : pending_) {
    if (chunk->done.valid()) pool_.Await(chunk->done);
    restored.append(chunk->buffer, chunk->open + 1,
                    chunk->close - chunk->open - 1);
    restored += chunk->terminator;
  }
  pending_.clear();
  restored.append(buffer_, start_, end_ - start_);
  start_ = 1;
  end_ = restored.size();
  buffer_ = std::move(restored.append(JsonParser::kPadding, ' '));
  scanner_ = {.position = 1, .depth = list_depth_};
  separator_.clear();
  mode_ = mode_ == SplitMode::kSpeculative ? SplitMode::kScan
                                           : SplitMode::kSingleItem;
}

}  // namespace hostwave
