#include "kubernetes/kubeconfig.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace hostwave::test {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

// These only read files: nothing is sent to any server that they name.
class KubeConfigTest : public ::testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = ::testing::TempDir() + "kubeconfig-XXXXXX";
    directory_ = mkdtemp(pattern.data());
    setenv("KUBECONFIG", (directory_ / "absent").c_str(), 1);
    unsetenv("KUBERNETES_SERVICE_HOST");
  }
  void TearDown() override {
    unsetenv("KUBERNETES_SERVICE_HOST");
    fs::remove_all(directory_);
  }

  std::string WriteTestFile(const std::string& name, const std::string& text) {
    std::ofstream(directory_ / name) << text;
    fs::permissions(directory_ / name, fs::perms::owner_all);
    return directory_ / name;
  }

  absl::StatusOr<KubeConfig> LoadConfig(
      const std::string& user,
      const std::string& cluster = "server: https://a.invalid") {
    return LoadKubeConfig({WriteTestFile(
        "config",
        "current-context: c\n"
        "contexts: [{name: c, context: {cluster: k, user: u}}]\n"
        "clusters:\n- name: k\n  cluster:\n    " +
            cluster + "\nusers: [{name: u, user: " + user + "}]")});
  }

  fs::path directory_;
};

TEST_F(KubeConfigTest, MergesAListSoThatTheFirstFileWins) {
  const std::string first = WriteTestFile("first", R"(
clusters: [{name: gke_p_l_n, cluster: {server: "https://first.invalid/"}}]
contexts: [{name: other, context: {cluster: second}}])");
  const std::string second = WriteTestFile("second", R"(
current-context: prod
contexts: [{name: prod, context: {cluster: gke_p_l_n}}]
clusters:
- {name: gke_p_l_n, cluster: {server: "https://second.invalid"}}
- {name: second, cluster: {server: "other.invalid:6443"}})");
  setenv("KUBECONFIG", (first + "::" + first + ".absent:" + second).c_str(), 1);

  const KubeConfig config = LoadKubeConfig({}).value();
  EXPECT_EQ(config.endpoint.url, "https://first.invalid");
  EXPECT_EQ(config.endpoint.ca_pem, "");
  EXPECT_EQ(config.gke_name, "gke_p_l_n");
  EXPECT_EQ(LoadKubeConfig({.context = "other"})->endpoint.url,
            "https://other.invalid:6443");
  EXPECT_THAT(LoadKubeConfig({.context = "typo"}).status().ToString(),
              HasSubstr("no context named \"typo\""));
}

TEST_F(KubeConfigTest, HasNoDefaultCluster) {
  EXPECT_TRUE(absl::IsNotFound(LoadKubeConfig({}).status()));
}

TEST_F(KubeConfigTest, ReadsARotatedTokenFileAgain) {
  WriteTestFile("token", "one\n");
  const KubeConfig config = LoadConfig("{tokenFile: token}").value();
  TokenSource& token_source = *config.endpoint.token_source;
  const Token first = token_source.Get().value();
  EXPECT_EQ(first.bearer, "one");
  WriteTestFile("token", "two\n");
  token_source.Invalidate(first);
  EXPECT_EQ(token_source.Get()->bearer, "two");
}

TEST_F(KubeConfigTest, SendsNoCredentialWithoutTls) {
  EXPECT_EQ(LoadConfig("{token: t}", "server: http://a.invalid")
                ->endpoint.token_source,
            nullptr);
}

TEST_F(KubeConfigTest, SetsImpersonationHeaders) {
  EXPECT_THAT(
      LoadConfig("{token: t, as: ann, as-groups: [ops]}")->endpoint.headers,
      ElementsAre("Impersonate-User: ann", "Impersonate-Group: ops"));
  EXPECT_FALSE(LoadConfig(R"({token: t, as: "a\nb: c"})").ok());
}

TEST_F(KubeConfigTest, RunsARelativePlugInWithItsArgumentsAndEnvironment) {
  WriteTestFile("plug-in", R"(#!/bin/sh
case $KUBERNETES_EXEC_INFO in *https://a.invalid*) ;; *) exit 1 ;; esac
echo '{"status": {"token": "'"$1$TAIL"'",
                  "expirationTimestamp": "2100-01-01T00:00:00Z"}}')");
  const Token token =
      LoadConfig(
          R"({exec: {command: ./plug-in, args: [a b], provideClusterInfo: true,
                      env: [{name: TAIL, value: c}]}})")
          ->endpoint.token_source->Get()
          .value();
  EXPECT_EQ(token.bearer, "a bc");
  EXPECT_EQ(token.expiry, absl::FromUnixSeconds(4102444800));
}

TEST_F(KubeConfigTest, PassesTheClustersExecExtensionToThePlugIn) {
  WriteTestFile("plug-in", R"(#!/bin/sh
case $KUBERNETES_EXEC_INFO in
  *'"config":{"audience":"ours"}'*) token=configured ;;
  *) token=plain ;;
esac
echo '{"status": {"token": "'$token'"}}')");
  const auto get_token = [&](const std::string& provide_cluster_info) {
    return LoadConfig("{exec: {command: ./plug-in, provideClusterInfo: " +
                          provide_cluster_info + "}}",
                      R"(server: https://a.invalid
    extensions:
    - {name: other, extension: {audience: theirs}}
    - {name: client.authentication.k8s.io/exec, extension: {audience: ours}})")
        ->endpoint.token_source->Get()
        ->bearer;
  };
  EXPECT_EQ(get_token("true"), "configured");
  EXPECT_EQ(get_token("false"), "plain");
}

TEST_F(KubeConfigTest, ReportsAPlugInFailureWithoutItsStdout) {
  WriteTestFile("plug-in",
                "#!/bin/sh\necho secret; echo log in again >&2; exit $1");
  const auto get_error = [&](const std::string& exec) {
    return LoadConfig("{exec: " + exec + "}")
        ->endpoint.token_source->Get()
        .status()
        .ToString();
  };
  EXPECT_THAT(get_error("{command: ./plug-in, args: [1]}"),
              AllOf(HasSubstr("log in again"), Not(HasSubstr("secret"))));
  EXPECT_THAT(get_error("{command: ./plug-in, args: [0]}"),
              AllOf(HasSubstr("no ExecCredential"), Not(HasSubstr("secret"))));
  EXPECT_THAT(get_error("{command: ./absent, installHint: Get it here}"),
              HasSubstr("Get it here"));
}

TEST_F(KubeConfigTest, UsesAPodsServiceAccount) {
  WriteTestFile("ca.crt", "authority");
  WriteTestFile("token", "ours");
  setenv("KUBERNETES_SERVICE_HOST", "::1", 1);
  setenv("KUBERNETES_SERVICE_PORT", "443", 1);
  const Endpoint endpoint = LoadKubeConfig({}, directory_).value().endpoint;
  EXPECT_EQ(endpoint.url, "https://[::1]:443");
  EXPECT_EQ(endpoint.ca_pem, "authority");
  EXPECT_EQ(endpoint.token_source->Get()->bearer, "ours");
}

}  // namespace
}  // namespace hostwave::test
