"""Using hostwave from outside the checkout: by CMake, by pip, and as a wheel."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from small_fleet import NOW

# Read before the environment is isolated. It holds all that the builds below would compile.
CCACHE_DIR = shutil.which("ccache") and subprocess.getoutput("ccache --get-config cache_dir")
COMPILER = shutil.which(os.environ.get("CXX", "c++"))
NO_NETWORK_LIBRARIES = [
    f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("CURL", "OpenSSL", "gRPC", "GTest")
]


@pytest.fixture(scope="module")
def toolchain(tmp_path_factory):
    return {
        "CCACHE_BASEDIR": tmp_path_factory.getbasetemp(),
        "CCACHE_DIR": CCACHE_DIR,
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        "CMAKE_GENERATOR": "Ninja",
        "CXX": COMPILER,
        "LDFLAGS": "-fuse-ld=mold",
        "TMPDIR": tmp_path_factory.getbasetemp(),
    }


@pytest.fixture(scope="module")
def repository(run, root, tmp_path_factory):
    """A git repository of the checkout as it is now, committed or not."""
    copy = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=root).splitlines():
        if (root / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(root / name, copy / name)
    git = "git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.com"
    run(*git, "init", "-b", "main")
    run(*git, "add", ".")
    run(*git, "commit", "-m", "Copy")
    return copy


@pytest.fixture(scope="module")
def prefix(run, binary, tmp_path_factory):
    """An installation, moved after it was made."""
    parent = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", binary.parent.parent, "--prefix", parent / "first")
    return (parent / "first").rename(parent / "second")


@pytest.fixture(scope="module")
def expected(cli, fleet_file):
    flags = "--pool", "serve", "--deadline", "48h", "--now", NOW, "-o", "json"
    return cli("plan", "-f", fleet_file, *flags).stdout


def project(directory, lines):
    (directory / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 4.4)\nproject(user CXX)\n{lines}"
    )
    return directory


def test_a_program_builds_against_the_installed_core_alone(
    run, root, prefix, toolchain, fleet_file, expected, tmp_path
):
    source = shutil.copytree(root / "examples/plan_tool", tmp_path / "source")
    prefix_flag = f"-DCMAKE_PREFIX_PATH={prefix}"
    run("cmake", "-S", source, "-B", tmp_path, prefix_flag, *NO_NETWORK_LIBRARIES, env=toolchain)
    run("cmake", "--build", tmp_path, env=toolchain)
    assert run(tmp_path / "plan_tool", fleet_file, "serve", "48h", NOW) == expected
    assert run(prefix / "bin/kubectl-hostwave", "--version").startswith("hostwave")
    assert (prefix / "bin/hostwave-grpc").exists()


def test_the_manuals_code_builds_with_every_installed_header_and_library(
    run, code, root, prefix, toolchain, tmp_path
):
    lines = code("cpp.md", "cpp").splitlines(keepends=True)
    headers = sorted((prefix / "include/hostwave").glob("*.h"))
    (tmp_path / "main.cc").write_text(
        "".join(line for line in lines if line.startswith("#"))
        + "".join(f"#include <hostwave/{header.name}>\n" for header in headers)
        + "int main() {"
        + "".join(line for line in lines if not line.startswith("#"))
        + """const bool serves = hostwave::Server::Start("127.0.0.1:0").ok();
          const bool reads = hostwave::Snapshot({.kubeconfig = "absent"}).ok();
          return answer.admitted() && report.ok() && serves && !reads ? 0 : 1;
        }"""
    )
    project(
        tmp_path,
        """find_package(hostwave REQUIRED)
        add_executable(user main.cc)
        target_link_libraries(user hostwave::gke hostwave::grpc)""",
    )
    build = tmp_path / "build"
    run("cmake", "-S", tmp_path, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}", env=toolchain)
    run("cmake", "--build", build, env=toolchain)
    run(build / "user", cwd=root / "examples")
    included = run("ninja", "-C", build, "-t", "deps", "CMakeFiles/user.dir/main.cc.o")
    assert "hostwave/plan.h" in included
    assert [name for name in ("simdjson", "curl", "sqlite", "nlohmann") if name in included] == []


def test_an_unavailable_component_is_named(run, prefix, toolchain, tmp_path):
    project(tmp_path, "find_package(hostwave REQUIRED COMPONENTS gke)")
    prefix_flag = f"-DCMAKE_PREFIX_PATH={prefix}"
    with pytest.raises(AssertionError, match="hostwave::gke needs CURL::libcurl"):
        run(
            "cmake",
            "-S",
            tmp_path,
            "-B",
            tmp_path,
            prefix_flag,
            *NO_NETWORK_LIBRARIES,
            env=toolchain,
        )


def test_a_program_builds_through_fetch_content_which_brings_only_the_core(
    run, repository, toolchain, fleet_file, expected, tmp_path
):
    # The compiler runs where it does in a checkout, with the same flags, so that ccache hits.
    source = tmp_path / "fetched"
    project(
        tmp_path,
        f"""find_package(Protobuf REQUIRED)
        add_executable(user {repository}/examples/plan_tool/main.cc)
        set(CMAKE_CXX_FLAGS "-O2 -DNDEBUG")
        set(CMAKE_CXX_COMPILER_LAUNCHER env -C {source}/build/release ccache)
        include(FetchContent)
        FetchContent_Declare(hostwave GIT_REPOSITORY file://{repository} GIT_TAG main
                             SOURCE_DIR {source} BINARY_DIR {source}/build/release
                             PATCH_COMMAND mkdir -p build/release)
        FetchContent_MakeAvailable(hostwave)
        target_link_libraries(user hostwave::core)""",
    )
    build = tmp_path / "build"
    run("cmake", "-S", tmp_path, "-B", build, *NO_NETWORK_LIBRARIES, env=toolchain)
    log = run("cmake", "--build", build, env=toolchain)
    targets = set(re.findall(r"CMakeFiles/(\w+)\.dir", log))
    layers = {target for target in targets if target.startswith("hostwave_lib_")}
    assert targets - layers == {"hostwave_core", "user"}
    assert layers.isdisjoint(f"hostwave_lib_{name}" for name in ("net", "kubernetes", "gke"))
    assert run(build / "user", fleet_file, "serve", "48h", NOW) == expected


@pytest.fixture
def venv(run, tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    return tmp_path / "venv"


@pytest.fixture
def pip_install(run, venv, conda_tool, toolchain):
    """Installs into `venv` as docs/python.md says to where there is no PyPI."""
    tools = conda_tool("python", "python").parent.parent / "lib/python3.11/site-packages"
    flags = "--no-index", "--no-build-isolation", "--ignore-installed"
    python = venv / "bin/python"
    return lambda what: run(
        python, "-m", "pip", "install", *flags, what, env=toolchain | {"PYTHONPATH": tools}
    )


@pytest.fixture
def check_installation(run, venv, fleet_file, expected, root):
    script = f"""
import sys, hostwave
plan = hostwave.plan(hostwave.load(sys.argv[1]), pool="serve", deadline="48h", now="{NOW}")
print(plan.to_json(), end="")
"""

    def check():
        assert run(venv / "bin/python", "-c", script, fleet_file, cwd=venv) == expected
        with pytest.raises(AssertionError, match="not HOST:PORT"):  # Printed by hostwave-grpc.
            run(venv / "bin/hostwave", "serve", "--listen", "nowhere")
        # A published dump of a real cluster, if one is available.
        real = root.parent / "shared/real-files/nodes-gke129-8xv100-32.json"
        dump = real if real.exists() else fleet_file
        plan = run(venv / "bin/hostwave", "plan", "-f", dump, "--assume-pending", "--now", NOW)
        assumed = f'hostwave.plan(hostwave.load("{dump}"), assume_pending=True, now="{NOW}")'
        assert run(venv / "bin/python", "-c", f"import hostwave; print({assumed})") == plan

    return check


def test_pip_installs_from_a_git_url(pip_install, repository, check_installation):
    pip_install(f"git+file://{repository}")
    check_installation()


def test_the_wheel_brings_its_own_libraries(
    run, repository, toolchain, venv, pip_install, check_installation, conda_tool, monkeypatch
):
    run(repository / "dev", "wheel", env=toolchain)
    (wheel,) = repository.glob("dist/hostwave-*manylinux*.whl")
    pip_install(wheel)
    # Debian's own libstdc++, which is older than the compiler's.
    monkeypatch.setenv("LD_LIBRARY_PATH", f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}")
    check_installation()

    packages = venv / "lib/python3.11/site-packages"
    everywhere = ("libc.", "libdl.", "libm.", "libgcc_s.", "libstdc++.", "libresolv.", "libz.")
    for program in *packages.glob("hostwave/_core.*.so"), packages / "hostwave.scripts/hostwave":
        found = [line.split()[2] for line in run("ldd", program).splitlines() if "=>" in line]
        outside = [Path(path).name for path in found if not path.startswith(str(venv))]
        assert [name for name in outside if not name.startswith(everywhere)] == []

    monkeypatch.delenv("LD_LIBRARY_PATH")
    for imports in "grpc, hostwave.v1.service_pb2_grpc", "hostwave.v1.service_pb2_grpc, grpc":
        script = f"import {imports}; print(hostwave.v1.Policy(batch_size=7).to_json())"
        printed = run(conda_tool("python", "python"), "-c", script, env={"PYTHONPATH": packages})
        assert json.loads(printed)["batchSize"] == 7
