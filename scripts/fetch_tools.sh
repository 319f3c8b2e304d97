#!/usr/bin/env bash
# Fetches the programs that `make test-all` needs and this machine lacks, and links them into .tools/bin.
# The files themselves stay in the user's cache folder, so a second clone fetches nothing.
set -euo pipefail
cd "$(dirname "$0")/.."

JAEGER_VERSION=v1.75.0 # The module's version. Its cmd/jaeger is Jaeger v2.
bin=$PWD/.tools/bin
cache=${XDG_CACHE_HOME:-$HOME/.cache}/expert-router/tools
mkdir -p "$bin" "$cache"
PATH=$bin:$PATH
missing=()

has() { command -v "$1" >/dev/null; }
can_use_apt() { [[ $EUID == 0 ]] && has apt-get; }

from_apt() {
  echo "Installing $1 with apt-get"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$1" >/dev/null
}

# from_conda PROGRAM PACKAGE
from_conda() {
  local prefix=$cache/$2
  if [[ ! -e $prefix/complete ]]; then
    has micromamba || { missing+=("$1 (or micromamba, to fetch it)"); return; }
    echo "Fetching $2 from conda-forge"
    rm -rf "$prefix"
    micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$2"
    touch "$prefix/complete"
  fi
  ln -sf "$prefix/bin/$1" "$bin/$1"
}

# No package holds a Jaeger that takes OTLP. Tests need no optimised one, and this way it builds much sooner.
build_jaeger() {
  local folder=$cache/jaeger-$JAEGER_VERSION package=github.com/jaegertracing/jaeger/cmd/jaeger
  if [[ ! -x $folder/jaeger ]]; then
    has go || return 0 # It is reported as missing.
    echo "Building Jaeger, which takes some minutes the first time"
    mkdir -p "$folder"
    (
      cd "$folder"
      [[ -e go.mod ]] || go mod init scratch
      go get -tool "$package@$JAEGER_VERSION"
      CGO_ENABLED=0 GOGC=400 go build -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' -o unfinished "$package"
      mv unfinished jaeger
    ) 2> >(grep -v '^go: \(downloading\|added\|creating\)' >&2)
  fi
  ln -sf "$folder/jaeger" "$bin/jaeger"
}

for toolchain in go node npm java mvn; do
  has $toolchain || missing+=("$toolchain")
done

has jaeger || build_jaeger
if ! has initdb && ! compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null; then
  if can_use_apt; then from_apt postgresql; else from_conda initdb postgresql; fi
fi
if ! has chromium; then
  if can_use_apt; then from_apt chromium; else missing+=(chromium); fi
fi
for program in grpcurl etcd docker-compose; do
  has $program || from_conda $program $program
done
has kube-apiserver || from_conda kube-apiserver kubernetes-server
# kubectl must be within one minor version of its server, which the machine's own need not be.
if [[ -e $bin/kube-apiserver ]] || ! has kubectl; then from_conda kubectl kubernetes-client; fi

if ((${#missing[@]})); then
  printf -v list '%s, ' "${missing[@]}"
  echo "Install these and run it again: ${list%, }." >&2
  exit 1
fi
