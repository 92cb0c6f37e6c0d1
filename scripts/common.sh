# What the scripts share. They source it.
# shellcheck shell=bash disable=SC2034,SC2119,SC2120
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

jobs=$(getconf _NPROCESSORS_ONLN)

array_packages=(python3-numpy)
# Ubuntu 24.04 has no such package, so a PyTorch from pip counts too.
/usr/bin/python3 -c 'from importlib.util import find_spec; assert find_spec("torch")' 2>/dev/null ||
  array_packages+=(python3-torch)
lint_packages=(clang-format-19 clang-tidy-19 libclang-rt-19-dev shellcheck "${array_packages[@]}") # mypy reads those
kernel_languages=(triton==3.6.0 nvidia-cutlass-dsl==4.9.1)

# Where `configure` unpacks the optional components.
xgrammar=$PWD/build/_deps/xgrammar/xgrammar-0.2.9
httplib=$PWD/build/_deps/httplib/include

# Installs those of the named Debian or Ubuntu packages that are missing. Elsewhere CMake looks for them.
install_packages() {
  command -v apt-get >/dev/null || return 0
  local missing=() package sudo=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || { echo "Run as root: apt-get install ${missing[*]}" >&2 && exit 1; }
    sudo=(sudo)
  fi
  echo "Installing ${missing[*]}"
  # One unreachable repository fails the update, though the others may have all that is needed.
  "${sudo[@]}" apt-get update -qq || true
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

install_build_packages() {
  local tool tools=()
  for tool in g++ cmake make ninja git; do
    command -v "$tool" >/dev/null || tools+=("${tool/ninja/ninja-build}")
  done
  install_packages "${tools[@]}" nlohmann-json3-dev libcli11-dev libutf8proc-dev catch2 "$@"
  # Unlike make, Ninja compiles a target's files while those of the targets it links are still compiling.
  if command -v ninja >/dev/null; then export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}; fi
}

# Sets up build/, with any further CMake arguments. It turns CUDA on again if scripts/demo has turned it off.
configure() {
  install_build_packages
  cmake -S . -B build -DMICROGPT_USE_CUDA=ON "$@"
}

# Makes build/venv, with what builds, tests and checks the Python package. It sees the system's packages too.
# Arguments are further packages.
set_up_python() {
  install_packages python3-dev python3-venv
  [[ -x build/venv/bin/pip ]] || /usr/bin/python3 -m venv --system-site-packages build/venv
  build/venv/bin/pip install --quiet ruff==0.17.8 mypy==2.5.0 nanobind==3.1.0 scikit-build-core==1.2.1 \
    huggingface_hub==2.8.0 openai==3.77.0 prometheus-client==0.27.0 pytest==9.2.0 "$@"
}

# The project's files that match the patterns, with a NUL after each.
files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

# Writes the file $1, which includes all the sources that match the patterns after it.
combine() {
  cmake -DOUTPUT="$1" -DSOURCES="$(files "${@:2}" | xargs -0 realpath | paste -sd ';')" -P cmake/combine.cmake
}

library=(src/chat_templates.cpp src/cpu_driver.cpp src/engine.cpp src/grammars/compiler.cpp src/loaders.cpp)

# Writes tests.cpp and programs.cpp into the folder $1. The programs are as they are built, against the compiled
# library, so they lack its own sources.
combine_cpp() {
  combine "$1/tests.cpp" 'tests/*.cpp'
  sed -i '1i #define CATCH_CONFIG_RUNNER' "$1/tests.cpp" # for support/session.cpp
  combine "$1/programs.cpp" '*.cpp' ':!tests' ':!bench/operators/cublas.cpp' "${library[@]/#/:!}"
  sed -i '1i #define MICROGPT_COMPILED' "$1/programs.cpp"
}

# Sets `source_flags` to what CMake would give the tests and the programs, for a compiler that only reads them.
set_source_flags() {
  [[ -f build/examples/bundled_model.inc && -f build/bench/prompts.inc ]] || configure -DMICROGPT_BUILD_PROGRAMS=ON
  set_up_python
  local catch2=2
  [[ -f /usr/include/catch2/catch.hpp ]] || catch2=3
  source_flags=(-std=c++17 -Iinclude -Iexamples -Ibench -Itests -Ibuild/{examples,bench} "-DMICROGPT_CATCH2_MAJOR=$catch2"
    -isystem "$xgrammar/include" -isystem "$xgrammar/3rdparty/dlpack/include" -DMICROGPT_XGRAMMAR
    -isystem "$httplib" -DMICROGPT_HTTPLIB
    -isystem "$(build/venv/bin/python -m nanobind --include_dir)"
    -isystem "$(build/venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("include"))')"
    -DMICROGPT_UTF8PROC '-DWEIGHTS_DIR=""' -DMICROGPT_{VERSION,SOURCE_DIR,PROGRAM_DIR,INSTALLED_WEIGHTS,SOURCE_WEIGHTS}'=""')
}
