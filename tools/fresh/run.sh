#!/bin/bash
# Tries the README's commands from a clean clone of HEAD, with an empty cache: run.sh CASE...
#
# A case is MACHINE:ACTION[,ACTION...].  cases.sh has the actions, and the machines are:
#
#   here    this one
#   bare    a new, minimal Debian with no PostgreSQL, as root
#   user    the same with a PostgreSQL that is running and a minor release behind, as a user with sudo
#
# The last two are chroots, which need root.  The case bare:deb takes two of them: package.sh builds
# the Debian package on one, and installs it on the other.
set -euo pipefail
cd "$(dirname "$0")/../.."
umask 022

work=$(mktemp -d -p /var/tmp ces-fresh.XXXXXX)
trap 'rm -rf --one-file-system "$work"' EXIT

# A server that runs as another user must be able to reach the stage.  The chroots hold programs
# that are setuid root, so they are closed to other users.
chmod 755 "$work"
mkdir -m 700 "$work/chroots"

export CES_CACHE=$work/cache CES_UNPACKED=$work/unpacked
mkdir "$CES_UNPACKED"

. tools/setup/common.sh
. tools/setup/unpack.sh
. tools/fresh/chroot.sh

clone() {
	git clone --quiet --no-hardlinks . "$1"
}

new_chroot() {
	[ "$(id -u)" = 0 ] || die "a chroot needs root; try FRESH_CASES=here:demo,test"
	[ -d "$work/chroots/base" ] || make_bare_debian "$work/chroots/base"
	cp -a "$work/chroots/base" "$1"
}

run_here() {
	clone "$1/ces"
	env -u MAKEFLAGS -u MAKELEVEL -u CES_UNPACKED CES_CACHE="$1/cache" STAGE_ROOT="$1/stages" \
		"$1/ces/tools/fresh/cases.sh" "${@:2}"
}

run_bare() {
	new_chroot "$1"
	clone "$1/root/ces"
	in_chroot "$1" /root/ces/tools/fresh/cases.sh "${@:2}"
}

run_user() {
	new_chroot "$1"
	add_user_and_postgres "$1"
	clone "$1/home/newcomer/ces"

	# shellcheck disable=SC2016
	in_chroot "$1" bash -ec '
		chown -R newcomer: /home/newcomer
		pg_ctlcluster "$(ls /etc/postgresql)" main start
		runuser -u newcomer -- /home/newcomer/ces/tools/fresh/cases.sh "$@"' - "${@:2}"
}

run_deb() {
	local builder=$1/builder server=$1/server
	mkdir "$1"
	new_chroot "$builder"
	clone "$builder/root/ces"
	in_chroot "$builder" /root/ces/tools/fresh/package.sh build

	new_chroot "$server"
	keep_server_off_network "$server"
	cp -a "$builder/root/ces" "$server/root"
	in_chroot "$server" /root/ces/tools/fresh/package.sh install
}

[ $# -gt 0 ] || die "usage: $0 MACHINE:ACTION[,ACTION...]..."
for case in "$@"; do
	[[ $case =~ ^((here|bare|user):(demo|test|lint)(,(demo|test|lint))*|user:install|bare:deb)$ ]] ||
		die "unknown case \"$case\""
done

for case in "$@"; do
	say "trying $case"
	IFS=, read -ra actions <<<"${case#*:}"
	if [[ $case == here:* ]]; then place=$work/here; else place=$work/chroots/machine; fi
	if [ "$case" = bare:deb ]; then run_deb "$place"; else "run_${case%%:*}" "$place" "${actions[@]}"; fi
	rm -rf --one-file-system "$place"
done
say "every case passed: $*"
