#!/bin/bash
# Provides what a task lacks: tools/setup.sh TASK...
#
# "build" prepares for "make && sudo make install" on your own server.  make runs the other tasks,
# which install only a missing compiler, Python or Java, and unpack the rest into $CES_UNPACKED.
# No task installs, upgrades or restarts anything of PostgreSQL's.
set -euo pipefail
cd "$(dirname "$0")/.."

CES_CACHE=${CES_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ces}
pg_config=${PG_CONFIG:-pg_config}

. tools/setup/common.sh
. tools/setup/install.sh
. tools/setup/unpack.sh
. tools/setup/server_headers.sh
. tools/setup/extensions.sh
. tools/setup/python_and_jars.sh

# What is lacking.  An @ in a package's name stands for PostgreSQL's major version.
to_install=()
to_unpack=()
to_unpack_alone=()
requirements=()
poms=()
headers_of_major=
wants_extensions=
wants_patroni=

# want LIST PACKAGE COMMAND... adds the package to the list if the command fails.
want() {
	local -n list=$1
	"${@:3}" >/dev/null 2>&1 || list+=("$2")
}

pg_path() {
	"$pg_config" "--$1" 2>/dev/null || echo /nonexistent
}

has_server() {
	[ -x "$(pg_path bindir)/postgres" ]
}

has_server_headers() {
	[ -f "$(pg_path includedir-server)/postgres.h" ]
}

# Without any PostgreSQL, we will unpack Debian's.
is_debians_postgres() {
	[[ $(pg_path pkglibdir) == @(*/usr/lib/postgresql/*|/nonexistent) ]]
}

# An installation that is not Debian's, such as a conda environment, may bring its own libraries.
has_header() {
	[ -f "$(pg_path includedir)/$1" ] || gcc -E -include "$1" - </dev/null
}

has_java_17() {
	[ "$(java --version | sed -En '1s/^[^ ]+ ([0-9]+).*/\1/p')" -ge 17 ]
}

need_compiler() {
	want to_install gcc command -v gcc
	want to_install libc6-dev test -f /usr/include/stdio.h
	want to_install make command -v make
}

# need_libraries LIST
need_libraries() {
	want "$1" librdkafka-dev has_header librdkafka/rdkafka.h
	want "$1" libprotobuf-c-dev has_header protobuf-c/protobuf-c.h
	want "$1" libcurl4-openssl-dev has_header curl/curl.h
	want "$1" libssl-dev has_header openssl/evp.h
	want "$1" protobuf-c-compiler command -v protoc-gen-c
	want "$1" protobuf-compiler command -v protoc
}

# Headers must match their server, and apt seldom offers those of an older minor release.  So an
# installation that lacks either is set aside for a whole one of the same major version.
need_postgres() {
	has_server && has_server_headers && return
	is_debians_postgres || die "the PostgreSQL of $pg_config lacks its server or its headers"
	to_unpack+=(postgresql-@ postgresql-client-@ libpq5)

	# These depend on clang and on libraries' headers, which ces does not use.
	to_unpack_alone+=(postgresql-server-dev-@ libpq-dev)
}

need_private_build() {
	need_libraries to_unpack
	need_postgres
}

# What is to run on the machine's own server must be built for that server's minor release.
need_own_servers_headers() {
	has_server_headers && return
	has_server || die "install PostgreSQL first, or name its pg_config in PG_CONFIG"
	is_debians_postgres || die "the PostgreSQL of $pg_config lacks its headers"
	headers_of_major=$(pg_major)
}

need_python() {
	want to_install python3-venv python3 -c 'import ensurepip'
	requirements+=("requirements-$1.txt")
}

need_jars() {
	local pom
	want to_install default-jre-headless has_java_17
	for pom in "$@"; do
		is_current "$pom" || want to_unpack maven command -v mvn
		poms+=("$pom")
	done
}

need_brokers_and_peers() {
	want to_unpack openssl command -v openssl
	need_jars kafka.pom.xml debezium.pom.xml
}

# need_module NAME FILE: Debian's packages serve only Debian's PostgreSQL.
need_module() {
	is_debians_postgres || return 0
	has_server_headers && [ -f "$2" ] || to_unpack_alone+=("postgresql-@-$1")
}

need() {
	need_compiler
	case $1 in
	demo)
		need_private_build
		need_python run
		;;
	test)
		need_private_build
		need_python test
		need_brokers_and_peers
		want to_unpack git command -v git
		want to_unpack_alone prometheus command -v promtool
		want to_unpack_alone prometheus-sql-exporter command -v prometheus-sql-exporter
		need_module repack "$(pg_path sharedir)/extension/pg_repack.control"
		need_module pglogical "$(pg_path sharedir)/extension/pglogical.control"
		need_module partman "$(pg_path sharedir)/extension/pg_partman.control"
		wants_extensions=yes
		;;
	oauth)
		need_jars oauth.pom.xml
		;;
	avro)
		need_python avro
		need_jars avro.pom.xml
		;;
	sinks)
		need_jars jdbc-sink.pom.xml flink.pom.xml
		;;
	patroni)
		need_python run
		want to_install python3 test -x /usr/bin/python3
		want to_unpack_alone etcd-server command -v etcd
		wants_patroni=yes
		;;
	bench)
		need_private_build
		need_python run
		need_brokers_and_peers
		need_jars avro.pom.xml
		want to_unpack kcat command -v kcat
		need_module wal2json "$(pg_path pkglibdir)/wal2json.so"
		;;
	lint)
		need_private_build
		need_python lint
		for linter in clang-format-14 clang-tidy-14 cppcheck shellcheck; do
			want to_unpack "$linter" command -v "$linter"
		done
		;;
	cassert)
		need_private_build
		want to_unpack zlib1g-dev has_header zlib.h
		want to_unpack libxml2-dev has_header libxml2/libxml/xmlexports.h
		want to_unpack bzip2 command -v bzip2

		# From 17 on, the source needs these too.  Like the compiler, they work only if installed.
		if [ "$(pg_major)" -ge 17 ]; then
			want to_install perl perl -MFindBin -e 1
			want to_install bison command -v bison
			want to_install flex command -v flex
		fi
		;;
	build)
		# The server loads the libraries, so they have to be installed.
		need_libraries to_install
		need_own_servers_headers
		;;
	*) die "unknown task \"$1\"" ;;
	esac
}

# The version that PG_CONFIG names, or else the one that the distribution offers.
pg_major() {
	local major
	if [ -d "$(pg_path bindir)" ]; then
		major=$("$pg_config" --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/')
	else
		major=$(private_apt apt-cache depends postgresql |
			sed -En 's/.*Depends: postgresql-([0-9]+)$/\1/p')
	fi
	[ "${major:-0}" -ge 15 ] || die "ces needs PostgreSQL 15 or later; found ${major:-none}"
	echo "$major"
}

unpack_packages() {
	local major packages
	[ $((${#to_unpack[@]} + ${#to_unpack_alone[@]})) -gt 0 ] || return 0
	command -v apt-get >/dev/null ||
		die "install the equivalents of Debian's ${to_unpack[*]//@/NN} ${to_unpack_alone[*]//@/NN}"
	update_private_lists

	major=$(pg_major)
	packages=$(with_dependencies "${to_unpack[@]//@/$major}")
	unpack "$packages" "${to_unpack_alone[@]//@/$major}"
}

[ "$*" = build ] || [ -n "${CES_UNPACKED:-}" ] || die "usage: $0 build; make runs the other tasks"
[ "$pg_config" = pg_config ] || [ -d "$(pg_path bindir)" ] || die "cannot run $pg_config"

# A server that runs as another user must be able to read what we make.
umask 022

# Several checkouts may share the cache.
mkdir -p "$CES_CACHE"
exec 9>"$CES_CACHE/lock"
flock -n 9 || { say "waiting for another set-up that uses $CES_CACHE" && flock 9; }

for task in "$@"; do
	need "$task"
done
install_packages "${to_install[@]}"
unpack_packages
[ -z "$headers_of_major" ] || unpack_server_headers "$headers_of_major"
[ -z "$wants_extensions" ] || { unpack_postgis; unpack_pgvector; }
fetch_python_packages "${requirements[@]}"
[ -z "$wants_patroni" ] || unpack_patroni
fetch_jars "${poms[@]}"
