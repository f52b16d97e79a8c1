#!/bin/bash
# Prints the prefix of a conda-forge environment with this major version of PostgreSQL and all that
# ces builds with, creating it under $CONDA_ROOT if need be: conda_postgres.sh MAJOR
set -euo pipefail

major=${1:?usage: $0 MAJOR}
prefix=${CONDA_ROOT:?}/postgresql-$major

# ces needs statx(), which came with this version of the C library.
sysroot=2.28

if ! compgen -G "$prefix/conda-meta/sysroot_linux-64-$sysroot-*" >/dev/null; then
	if ! command -v micromamba >/dev/null; then
		echo "$0: install micromamba, or run make test with that version's PG_CONFIG" >&2
		exit 1
	fi

	# A server that runs as another user must be able to read it.
	umask 022
	micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
		"postgresql=$major" gcc_linux-64 "sysroot_linux-64=$sysroot" make librdkafka protobuf-c \
		libcurl openssl >&2
fi

# The server's headers include this one, which that version has merged into another.
include=$(echo "$prefix"/*-conda-linux-gnu/sysroot/usr/include)
ln -sf locale.h "$include/xlocale.h"
echo "$prefix"
