# shellcheck shell=bash
# Finds or installs the programs that the scripts beside it need. Nothing here starts or enables a service.

repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/kraftd
export target=${CARGO_TARGET_DIR:-$repository/target}
export PATH=$cache/kubernetes-1.34/bin:$cache/debian/usr/bin:$PATH:/usr/sbin:/sbin

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# Nothing up to here needs more than the bash 3 of macOS.
[[ $(uname) == Linux ]] ||
  die "this needs Linux, since it puts this machine's programs into images. Use a Linux machine or VM. For the image" \
    "alone: docker build --platform linux/amd64 -t REGISTRY/kraftd:TAG ."
((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 404)) || die "this needs bash 4.4 or later, and has $BASH_VERSION"

usage() {
  sed -n '2,/^[^#]/s/^# \?//p' "$0" >&2
  exit 2
}

has() { command -v "$1" >/dev/null; }

is_debian_root() { ((EUID == 0)) && has apt-get; }

# Prints docker or podman, if one of them can run containers.
container_engine() {
  local engine
  for engine in docker podman; do
    if has $engine && $engine info &>/dev/null; then
      echo $engine
      return
    fi
  done
  return 1
}

# Prints the packages of those PROGRAM=PACKAGE pairs whose program is missing.
missing() {
  local pair
  for pair; do has "${pair%%=*}" || echo "${pair#*=}"; done | sort -u
}

# need_conda PROGRAM=PACKAGE...
need_conda() {
  local packages verb=create prefix=$cache/kubernetes-1.34
  mapfile -t packages < <(missing "$@")
  ((${#packages[@]})) || return 0
  has micromamba || die "micromamba is missing. Install it (https://mamba.readthedocs.io), or else: ${packages[*]}"
  echo "Installing from conda-forge into $prefix: ${packages[*]}" >&2
  [[ -d $prefix/conda-meta ]] && verb=install
  micromamba "$verb" --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${packages[@]}" >&2
}

# need_debian PROGRAM=PACKAGE...
need_debian() {
  local packages
  mapfile -t packages < <(missing "$@")
  ((${#packages[@]})) || return 0
  is_debian_root || die "install what Debian calls: ${packages[*]}"
  echo "Installing with apt-get: ${packages[*]}" >&2
  apt-get update -qq >&2
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${packages[@]}" >&2
}

# As need_debian, for packages whose installation would start a system service. They are only unpacked.
need_debian_daemons() {
  local packages downloads archive
  mapfile -t packages < <(missing "$@")
  ((${#packages[@]})) || return 0
  echo "Unpacking Debian's ${packages[*]} into $cache/debian" >&2
  downloads=$(mktemp -d)
  apt-get update -qq >&2
  (cd "$downloads" && apt-get download -qq -o APT::Sandbox::User=root "${packages[@]}")
  mkdir -p "$cache/debian"
  for archive in "$downloads"/*.deb; do dpkg-deb --extract "$archive" "$cache/debian"; done
  rm -r "$downloads"
}

need_helm() { need_conda helm=kubernetes-helm; }
