#ifndef HOSTWAVE_LIB_BASE_MESSAGE_H_
#define HOSTWAVE_LIB_BASE_MESSAGE_H_

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "google/protobuf/message.h"

namespace hostwave {

// Both functions support every field type in our protos: all except maps,
// bytes, and well-known types other than Timestamp and Duration.

// How to handle a key whose value is null.
enum class NullHandling { kIgnore, kReject };

// Reads one YAML or JSON document into an empty `message`. Besides proto JSON
// it accepts snake_case keys, "48h" for a Duration, lower-case enum names, a
// number for a string, and a single item for a list. An unknown or duplicate
// key is an error. An error includes the path of its value; `message` then
// holds every field that could be read.
absl::Status ReadMessage(absl::string_view text,
                         google::protobuf::Message& message,
                         NullHandling nulls = NullHandling::kIgnore);

// Proto JSON with default values, indented, and ending in a newline.
std::string WriteMessage(const google::protobuf::Message& message);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_BASE_MESSAGE_H_
