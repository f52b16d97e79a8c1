#!/bin/bash
# Installs what a task lacks: tools/setup.sh {build|deb|demo|test|lint|bench}...
#
# System packages come from apt, as root or through sudo.  Python packages, jars and the programs
# of Debian's services go into $CES_CACHE.  No PostgreSQL cluster is created, changed or restarted.
set -euo pipefail

tools=$(cd "$(dirname "$0")" && pwd)
cache=${CES_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ces}
pg_config=${PG_CONFIG:-pg_config}
no_cluster_conf=/etc/postgresql-common/createcluster.d/ces-setup.conf

# An @ in a package's name stands for PostgreSQL's major version.
packages=()
requirements=()
poms=()
services=()

die() {
	echo "setup: $*" >&2
	exit 1
}

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

pg_path() {
	"$pg_config" "--$1" 2>/dev/null || echo /nonexistent
}

# want PACKAGE COMMAND...: the package is lacking if the command fails.
want() {
	"${@:2}" >/dev/null 2>&1 || packages+=("$1")
}

# An installation that is not Debian's, such as a conda environment, brings its own libraries.
has_library() {
	[ -f "$(pg_path includedir)/$2" ] || pkg-config --exists "$1"
}

has_java_17() {
	[ "$(java --version | sed -En '1s/^[^ ]+ ([0-9]+).*/\1/p')" -ge 17 ]
}

need_compiler() {
	want gcc command -v gcc
	want libc6-dev test -f /usr/include/stdio.h
	want make command -v make
	want pkg-config command -v pkg-config
	want postgresql-server-dev-@ test -f "$(pg_path includedir-server)/postgres.h"
	want librdkafka-dev has_library rdkafka librdkafka/rdkafka.h
	want libprotobuf-c-dev has_library libprotobuf-c protobuf-c/protobuf-c.h
	want libcurl4-openssl-dev has_library libcurl curl/curl.h
	want protobuf-c-compiler command -v protoc-gen-c
	want protobuf-compiler command -v protoc
}

need_server() {
	want postgresql-@ test -x "$(pg_path bindir)/postgres"
}

need_python() {
	want python3-venv python3 -c 'import ensurepip'
	requirements+=("requirements-$1.txt")
}

need_jars() {
	want default-jre-headless has_java_17
	is_current "$1.pom.xml" || want maven command -v mvn
	poms+=("$1.pom.xml")
}

need_brokers_and_peers() {
	need_jars kafka
	need_jars debezium
	want openssl command -v openssl
}

# Installing such a package would start its service, so it is only unpacked.
need_service() {
	[ -d "$cache/debs/$1" ] || services+=("$1")
}

# need_module NAME FILE: Debian's packages serve only Debian's PostgreSQL.
need_module() {
	case $(pg_path pkglibdir) in
	/usr/lib/postgresql/* | /nonexistent) want "postgresql-@-$1" test -f "$2" ;;
	esac
}

need() {
	need_compiler
	case $1 in
	build) ;;
	deb) want dpkg-dev command -v dpkg-shlibdeps ;;
	demo)
		need_server
		need_python run
		;;
	test)
		need_server
		need_python test
		need_brokers_and_peers
		want git command -v git
		want dpkg-dev command -v dpkg-shlibdeps
		need_service prometheus
		need_service prometheus-sql-exporter
		need_module repack "$(pg_path sharedir)/extension/pg_repack.control"
		need_module partman "$(pg_path sharedir)/extension/pg_partman.control"
		;;
	bench)
		need_server
		need_python run
		need_brokers_and_peers
		want kcat command -v kcat
		need_module wal2json "$(pg_path pkglibdir)/wal2json.so"
		;;
	lint)
		need_python lint
		for linter in clang-format-14 clang-tidy-14 cppcheck shellcheck; do
			want "$linter" command -v "$linter"
		done
		;;
	*) die "unknown task \"$1\"; the tasks are build, deb, demo, test, lint and bench" ;;
	esac
}

# The version that PG_CONFIG names, or else the one that the distribution offers.
pg_major() {
	if [ -d "$(pg_path bindir)" ]; then
		"$pg_config" --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/'
	else
		apt-cache depends postgresql | sed -En 's/.*Depends: postgresql-([0-9]+)$/\1/p'
	fi
}

install_packages() {
	[ ${#packages[@]} -gt 0 ] || return 0
	command -v apt-get >/dev/null || die "install the equivalents of: ${packages[*]//@/NN}"
	as_root apt-get update -qq

	local major plan
	major=$(pg_major)
	[ "${major:-0}" -ge 15 ] || die "ces needs PostgreSQL 15 or later; found ${major:-none}"
	mapfile -t packages <<<"$(printf '%s\n' "${packages[@]//@/$major}" | sort -u)"
	echo "setup: installing ${packages[*]}"

	plan=$(apt-get install --simulate --no-install-recommends "${packages[@]}")
	if grep -Eq '^Inst postgresql-([0-9]+|common) \[' <<<"$plan"; then
		die "that would upgrade PostgreSQL and restart its clusters; install them when it suits you"
	fi

	# Debian's server package creates and starts a cluster unless told otherwise.
	trap 'as_root rm -f "$no_cluster_conf"' EXIT
	as_root mkdir -p "$(dirname "$no_cluster_conf")"
	echo 'create_main_cluster = false' | as_root tee "$no_cluster_conf" >/dev/null
	as_root env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
		apt-get install -qq -y --no-install-recommends "${packages[@]}"
}

# The cache keeps a copy of each list that it was filled from.
is_current() {
	cmp -s "$tools/$1" "$cache/installed/$1"
}

mark_current() {
	install -D -m 644 "$tools/$1" "$cache/installed/$1"
}

install_python_packages() {
	local list
	[ ${#requirements[@]} -gt 0 ] || return 0
	if ! "$cache/venv/bin/python" -c '' 2>/dev/null; then
		rm -f "$cache"/installed/requirements-*
		python3 -m venv --clear "$cache/venv"
	fi
	for list in requirements-run.txt "${requirements[@]}"; do
		is_current "$list" && continue
		echo "setup: installing the Python packages of tools/$list"
		"$cache/venv/bin/pip" install -q --disable-pip-version-check -r "$tools/$list"
		mark_current "$list"
	done
}

# NAME.pom.xml fills $cache/jars/NAME.
install_jars() {
	local pom jars
	for pom in "${poms[@]}"; do
		is_current "$pom" && continue
		echo "setup: fetching the jars of tools/$pom"
		jars=$cache/jars/${pom%.pom.xml}
		rm -rf "$jars"
		install -D -m 644 "$tools/$pom" "$jars/pom.xml"
		mvn -q -B -f "$jars/pom.xml" dependency:copy-dependencies \
			-DincludeScope=runtime -DoutputDirectory="$jars"
		mark_current "$pom"
	done
}

unpack_services() {
	local name download=$cache/debs/.download
	[ ${#services[@]} -gt 0 ] || return 0
	command -v apt-get >/dev/null || die "unpack Debian's ${services[*]} into $cache/debs/NAME"
	apt-cache show "${services[@]}" >/dev/null 2>&1 || as_root apt-get update -qq

	for name in "${services[@]}"; do
		echo "setup: unpacking $name"
		rm -rf "$download"
		mkdir -p "$download"
		(cd "$download" && apt-get download -qq "$name" && dpkg-deb --extract ./*.deb files)
		mv "$download/files" "$cache/debs/$name"
	done
	rm -rf "$download"
}

[ $# -gt 0 ] || die "usage: $0 {build|deb|demo|test|lint|bench}..."

# Several checkouts may share the cache.
mkdir -p "$cache"
exec 9>"$cache/lock"
flock 9

for task in "$@"; do
	need "$task"
done
install_packages
install_python_packages
install_jars
unpack_services
