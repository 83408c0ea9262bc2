#include "net/http.h"

#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fixtures/scripted_server.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace hostwave::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

const HttpRequest kGet = {.path = "/", .idempotent = Idempotent::kYes};

class HttpTest : public ::testing::Test {
 protected:
  HttpClient MakeClient(Endpoint endpoint) {
    endpoint.token_source = std::make_shared<TokenSource>([this] {
      return Token{.bearer = absl::StrCat("secret-", ++token_count_)};
    });
    const auto sleep = [this](absl::Duration backoff, const std::stop_token&) {
      backoffs_ms_.push_back(absl::ToInt64Milliseconds(backoff));
    };
    return HttpClient(endpoint, {.max_attempts = 4, .sleep = sleep});
  }

  int token_count_ = 0;
  std::vector<int64_t> backoffs_ms_;
};

TEST_F(HttpTest, RetriesAReadWithExponentialBackoff) {
  const ScriptedServer server({{503}, {0}, {500}, {200, "fine"}});
  EXPECT_EQ(MakeClient(server.endpoint()).FetchBody(kGet).value_or(""), "fine");
  EXPECT_THAT(backoffs_ms_, ElementsAre(200, 400, 800));
}

TEST_F(HttpTest, FailsWithTheServersMessageAfterMaxAttempts) {
  const ScriptedServer server({{503, R"({"message": "etcd is away"})"}});
  EXPECT_EQ(MakeClient(server.endpoint()).FetchBody(kGet).status(),
            absl::UnavailableError("HTTP 503: etcd is away"));
  EXPECT_EQ(server.requests().size(), 4);
}

TEST_F(HttpTest, HonorsRetryAfter) {
  const ScriptedServer server({{429, "Too many", "Retry-After: 7\r\n"}, {201}});
  EXPECT_EQ(MakeClient(server.endpoint()).Send({.method = "POST"})->code, 201);
  EXPECT_THAT(backoffs_ms_, ElementsAre(7000));
}

TEST_F(HttpTest, ReturnsARetryAfterAboveMaxBackoff) {
  const ScriptedServer server({{429, "", "Retry-After: 3600\r\n"}});
  EXPECT_EQ(MakeClient(server.endpoint()).Send({})->retry_after,
            absl::Hours(1));
  EXPECT_TRUE(backoffs_ms_.empty());
}

TEST_F(HttpTest, NeverRetriesAWriteThatMayHaveTakenEffect) {
  const ScriptedServer server({{0}, {500}, {200}});
  HttpClient client = MakeClient(server.endpoint());
  EXPECT_TRUE(absl::IsUnknown(client.Send({.method = "POST"}).status()));
  EXPECT_EQ(client.Send({.method = "POST"})->code, 500);
  EXPECT_EQ(server.requests().size(), 2);
}

TEST_F(HttpTest, RefreshesARejectedTokenOnce) {
  const ScriptedServer server({{401}, {200}, {401, "secret-3 is no good"}});
  HttpClient client = MakeClient(server.endpoint());
  EXPECT_TRUE(client.FetchBody(kGet).ok());
  const absl::Status status = client.FetchBody(kGet).status();
  EXPECT_TRUE(absl::IsUnauthenticated(status));
  EXPECT_THAT(status.ToString(), Not(HasSubstr("secret")));
  EXPECT_THAT(server.requests(),
              ElementsAre(HasSubstr("secret-1"), HasSubstr("secret-2"),
                          HasSubstr("secret-2"), HasSubstr("secret-3")));
}

TEST_F(HttpTest, DoesNotFollowARedirect) {
  const ScriptedServer other({Reply()});
  const ScriptedServer server(
      {{302, "", absl::StrCat("Location: ", other.endpoint().url, "\r\n")}});
  EXPECT_FALSE(MakeClient(server.endpoint()).FetchBody(kGet).ok());
  EXPECT_TRUE(other.requests().empty());
}

TEST_F(HttpTest, UsesAProxy) {
  const ScriptedServer server({Reply()});
  const ScriptedServer proxy({{200, "relayed"}});
  Endpoint endpoint = server.endpoint();
  endpoint.proxy_url = proxy.endpoint().url;
  EXPECT_EQ(MakeClient(endpoint).FetchBody({.path = "/x"}).value_or(""),
            "relayed");
  EXPECT_THAT(proxy.requests(), ElementsAre(HasSubstr(endpoint.url + "/x")));
}

TEST(TokenSourceTest, RefreshesJustBeforeExpiry) {
  absl::Time now = absl::UnixEpoch();
  int fetch_count = 0;
  TokenSource source(
      [&] {
        return Token{absl::StrCat(++fetch_count), now + absl::Minutes(40)};
      },
      [&] { return now; });
  EXPECT_EQ(source.Get()->bearer, "1");
  now += absl::Minutes(39);
  EXPECT_EQ(source.Get()->bearer, "1");
  now += absl::Seconds(55);
  EXPECT_EQ(source.Get()->bearer, "2");
}

TEST(TokenSourceTest, RejectsATokenWithALineBreak) {
  TokenSource source([] { return Token{"a\r\nImpersonate-User: b"}; });
  EXPECT_FALSE(source.Get().ok());
}

}  // namespace
}  // namespace hostwave::test
