#ifndef HOSTWAVE_TESTS_SUPPORT_RANDOM_MESSAGE_H_
#define HOSTWAVE_TESTS_SUPPORT_RANDOM_MESSAGE_H_

#include "google/protobuf/message.h"

namespace hostwave::test {

// Gives most fields, at every depth, values that need not make sense together.
// The strings hold markup, quotes and control characters.
void FillRandomly(google::protobuf::Message& message, int seed);

}  // namespace hostwave::test

#endif  // HOSTWAVE_TESTS_SUPPORT_RANDOM_MESSAGE_H_
