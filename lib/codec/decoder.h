#ifndef HOSTWAVE_LIB_CODEC_DECODER_H_
#define HOSTWAVE_LIB_CODEC_DECODER_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "codec/json.h"
#include "codec/objects.h"

namespace hostwave {

struct ObjectType {
  std::string api_version;
  std::string kind;
};

// The objects decoded from JSON.
struct DecodeResult {
  // Keeps the vectors' capacity.
  void Clear() {
    changes.clear();
    reservation_parts.clear();
    partial = false;
  }

  std::vector<Change> changes;
  // Compute Engine describes a reservation and its sub-blocks separately.
  std::vector<Reservation> reservation_parts;
  // A list had a continuation token.
  bool partial = false;
};

// Determines the type of an object or list, and calls its reader.
class Decoder {
 public:
  JsonParser& parser() { return parser_; }

  // Appends the objects in `value`, which must come from parser(), to `out`.
  // `type` is the default for objects that declare none.
  absl::Status Decode(const Json& value, const ObjectType& type,
                      DecodeResult& out);

  // The type of a list's items; its kind is empty unless the list is typed.
  // Fails for a snapshot of a newer format.
  absl::StatusOr<ObjectType> ReadItemType(const Json& list);

 private:
  absl::Status DecodeAll(const Json& items, const ObjectType& type,
                         DecodeResult& out);
  absl::Status DecodeList(const Json& list, DecodeResult& out);
  absl::Status DecodeWatchEvent(const Json& event, DecodeResult& out);
  absl::Status DecodeWithoutKind(const Json& object, DecodeResult& out);
  absl::Status DecodeObject(const Json& object, absl::string_view api_version,
                            absl::string_view kind, DecodeResult& out);
  void ReadKubernetes(const Json& object, absl::string_view api_version,
                      absl::string_view kind, DecodeResult& out);

  JsonParser parser_;
  PodReader pods_;
};

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_CODEC_DECODER_H_
