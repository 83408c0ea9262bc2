// Nothing here connects: default endpoints are only ever compared as text.

#include "gke/google_credentials.h"

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/file.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace hostwave {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::Not;

class GoogleCredentialsTest : public ::testing::Test {
 protected:
  GoogleCredentialsTest() {
    std::filesystem::create_directories(home_ + "/.config/gcloud");
  }
  ~GoogleCredentialsTest() override { std::filesystem::remove_all(home_); }

  std::string WriteTestFile(const std::string& name, absl::string_view text) {
    const std::string path = home_ + "/" + name;
    EXPECT_TRUE(WriteFile(path, text).ok());
    std::filesystem::permissions(path, std::filesystem::perms::owner_all);
    return path;
  }

  std::vector<std::string> GetUrls() {
    const GoogleEndpoints endpoints = ChooseEndpoints(environment_);
    std::vector<std::string> urls = endpoints.services;
    urls.insert(urls.end(), {endpoints.token, endpoints.metadata});
    return urls;
  }

  // The credentials' origin, or the error message if there are none.
  std::string FindOrigin() {
    const auto credentials = FindGoogleCredentials(environment_);
    return credentials.ok() ? credentials->origin
                            : std::string(credentials.status().message());
  }

  const std::string home_ =
      ::testing::TempDir() + "google-" + std::to_string(getpid());
  std::map<std::string, std::string> variables_ = {{"HOME", home_},
                                                   {"PATH", home_}};
  const GoogleEnvironment environment_ = [this](const char* name) {
    return variables_[name];
  };
};

TEST_F(GoogleCredentialsTest, DefaultsIncludeTheMetadataServerOnlyInACluster) {
  EXPECT_THAT(GetUrls(), ::testing::ElementsAre(
                             "https://container.googleapis.com",
                             "https://compute.googleapis.com/compute/v1",
                             "https://monitoring.googleapis.com",
                             "https://logging.googleapis.com",
                             "https://iam.googleapis.com",
                             "https://oauth2.googleapis.com/token", ""));
  variables_["KUBERNETES_SERVICE_HOST"] = "10.0.0.1";
  EXPECT_EQ(GetUrls().back(), "http://metadata.google.internal");
}

TEST_F(GoogleCredentialsTest, AnyOverrideDisablesEveryDefault) {
  for (const char* name : {"CLOUDSDK_API_ENDPOINT_OVERRIDES_CONTAINER",
                           "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE",
                           "CLOUDSDK_API_ENDPOINT_OVERRIDES_MONITORING",
                           "CLOUDSDK_API_ENDPOINT_OVERRIDES_LOGGING",
                           "CLOUDSDK_API_ENDPOINT_OVERRIDES_IAM",
                           "CLOUDSDK_AUTH_TOKEN_HOST", "GCE_METADATA_HOST"}) {
    variables_ = {{name, "elsewhere/"},
                  {"KUBERNETES_SERVICE_HOST", "10.0.0.1"}};
    EXPECT_THAT(GetUrls(), Each(Not(HasSubstr("google")))) << name;
    EXPECT_THAT(GetUrls(),
                ::testing::Contains(::testing::EndsWith("elsewhere")));
  }
}

TEST_F(GoogleCredentialsTest, SourcesHaveAFixedPrecedence) {
  constexpr char kUser[] = R"({"type": "authorized_user"})";
  EXPECT_THAT(FindOrigin(), HasSubstr("no Google credentials"));
  WriteTestFile("gcloud", "");
  EXPECT_EQ(FindOrigin(), "gcloud's account");
  variables_["KUBERNETES_SERVICE_HOST"] = "10.0.0.1";
  EXPECT_EQ(FindOrigin(), "the metadata server's account");
  std::string path = WriteTestFile(
      ".config/gcloud/application_default_credentials.json", kUser);
  EXPECT_EQ(FindOrigin(), path);
  path = variables_["GOOGLE_APPLICATION_CREDENTIALS"] =
      WriteTestFile("key", kUser);
  EXPECT_EQ(FindOrigin(), path);
  path = variables_["CLOUDSDK_AUTH_ACCESS_TOKEN_FILE"] =
      WriteTestFile("token", "t");
  EXPECT_EQ(FindOrigin(), path);
  variables_["CLOUDSDK_AUTH_ACCESS_TOKEN"] = "t";
  EXPECT_EQ(FindOrigin(), "CLOUDSDK_AUTH_ACCESS_TOKEN");
}

TEST_F(GoogleCredentialsTest,
       AnOverrideDisablesSourcesThatUseADefaultEndpoint) {
  variables_["CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE"] = "elsewhere";
  variables_["KUBERNETES_SERVICE_HOST"] = "10.0.0.1";
  WriteTestFile("gcloud", "");
  EXPECT_THAT(FindOrigin(), HasSubstr("no Google credentials"));
  variables_["GOOGLE_APPLICATION_CREDENTIALS"] =
      WriteTestFile("key", R"({"type": "service_account",
                       "token_uri": "https://oauth2.mtls.googleapis.com/token"})");
  EXPECT_THAT(FindOrigin(), HasSubstr("set CLOUDSDK_AUTH_TOKEN_HOST"));
  WriteTestFile("key", R"({"type": "external_account"})");
  EXPECT_THAT(FindOrigin(), HasSubstr("no overridden endpoint"));
}

TEST_F(GoogleCredentialsTest, ABadKeyIsNamedButNotQuoted) {
  const std::string path = variables_["GOOGLE_APPLICATION_CREDENTIALS"] =
      WriteTestFile("key", R"({"private_key": "secret)");
  EXPECT_EQ(FindOrigin(), path + ": not a JSON object");
}

TEST_F(GoogleCredentialsTest, ASecretGivenInPlaceOfItsPathIsNotQuoted) {
  for (const std::string name :
       {"GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_AUTH_ACCESS_TOKEN_FILE"}) {
    variables_ = {{name, "ya29.secret"}};
    EXPECT_EQ(FindOrigin(), name + " must be the path of a file that exists");
  }
}

TEST_F(GoogleCredentialsTest, GcloudForcesARefreshAfterTheFirstFetch) {
  WriteTestFile("gcloud", R"(#!/bin/sh
echo "{\"credential\": {\"access_token\": \"$*\",
       \"token_expiry\": \"2030-01-01T00:00:00Z\"}}")");
  const GoogleCredentials gcloud = FindGoogleCredentials(environment_).value();
  const Token first = gcloud.fetch().value();
  EXPECT_EQ(first.bearer, "config config-helper --format=json --quiet");
  EXPECT_EQ(first.expiry, absl::FromUnixSeconds(1893456000));
  EXPECT_THAT(gcloud.fetch().value().bearer, HasSubstr("--force-auth-refresh"));

  WriteTestFile("gcloud", "#!/bin/sh\necho secret; echo secret >&2; exit 1");
  EXPECT_THAT(gcloud.fetch().status().ToString(),
              ::testing::AllOf(HasSubstr("gcloud auth login"),
                               Not(HasSubstr("secret"))));
}

TEST_F(GoogleCredentialsTest, FederatedCredentialsAreDelegatedToGcloud) {
  WriteTestFile("gcloud", "#!/bin/sh\necho \"$*\"");
  variables_["GOOGLE_APPLICATION_CREDENTIALS"] =
      WriteTestFile("key", R"({"type": "external_account"})");
  EXPECT_EQ(FindGoogleCredentials(environment_).value().fetch().value().bearer,
            "auth application-default print-access-token --quiet");
}

}  // namespace
}  // namespace hostwave
