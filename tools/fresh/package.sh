#!/bin/bash
# Tries the Debian package, as root in a bare chroot that has this clone: package.sh {build|install}
#
#   build      builds the source package and the binary ones, and has lintian check them
#   install    on another machine, installs what that left in dist/, and streams a row
set -euo pipefail
cd "$(dirname "$0")/../.."

. tools/setup/common.sh

# apt's output is shown only if it fails.
quiet_apt() {
	say "running apt-get $*"
	apt-get -y --no-install-recommends -o Dpkg::Options::=--force-unsafe-io "$@" >/tmp/apt.log 2>&1 ||
		{ tail -n 20 /tmp/apt.log && die "apt-get failed"; }
}

build() {
	local version
	quiet_apt build-dep ./
	make deb

	quiet_apt install git lintian
	[ -z "$(git status --porcelain)" ] || die "the build left files in the clone"

	# A source package keeps debian/ apart from the upstream archive.
	version=$(dpkg-parsechangelog --show-field Version)
	git archive --prefix=ces/ --output="../ces_${version%-*}.orig.tar.gz" HEAD -- . ':!debian'
	dpkg-source --build .
	lintian --allow-root --fail-on error,warning "../ces_$version.dsc" dist/*.deb
	say "lintian has no error and no warning"

	# The other machine has no compiler.
	gcc tools/mock_broker.c -lrdkafka -o dist/mock_broker
}

sql() {
	(cd / && runuser -u postgres -- psql -XAtq -v ON_ERROR_STOP=1 "$@")
}

stream_a_row() {
	local broker event

	# The broker prints its address, and lives for as long as its input is open.
	coproc BROKER { dist/mock_broker; }
	read -r -t 30 broker <&"${BROKER[0]}" || die "the mock broker did not start"

	sql -v location="$broker/orders" <<-'END'
		CREATE TABLE orders (id int PRIMARY KEY, item text);
		SELECT sys.sp_enable_event_stream();
		SELECT sys.sp_create_event_stream_group('shop', 'Kafka', :'location');
		SELECT sys.sp_add_object_to_event_stream_group('shop', 'public.orders');
		INSERT INTO orders VALUES (1, 'teapot');
	END
	[ "$(sql -c "SELECT ces.wait_for_delivery('60s')")" = t ] ||
		die "the row was not delivered: $(sql -c 'TABLE ces.status')"
	event=$(timeout 60 kcat -C -b "$broker" -t orders -o beginning -e -q)
	[[ $event == *'"operation":"INS"'*teapot* ]] || die "the topic does not have the row: $event"
	say "the topic has the row: $event"
}

install_and_use() {
	local major
	quiet_apt install ./dist/postgresql-*-ces_*.deb
	major=$(pg_buildext installed-versions)
	pg_conftool "$major" main set shared_preload_libraries ces
	pg_conftool "$major" main set wal_level logical
	pg_ctlcluster "$major" main restart
	sql -c 'CREATE EXTENSION ces'

	# kcat comes only now, because it would bring libraries that the package must ask for itself.
	quiet_apt install kcat
	stream_a_row
	pg_ctlcluster "$major" main stop

	# The scratch cluster of the package's own tests is reached over loopback.
	rm /etc/postgresql-common/createcluster.d/fresh.conf
	debian/tests/installcheck
}

quiet_apt update
case $* in
build) build ;;
install) install_and_use ;;
*) die "usage: $0 {build|install}" ;;
esac
