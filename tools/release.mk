# Releases, included at the end of the Makefile.
#
#   make deb       dist/postgresql-NN-ces_VERSION-1_ARCH.deb, for the PostgreSQL that PG_CONFIG names
#   make dist      dist/ces-VERSION.tar.gz, from the last commit
#   make freeze    records the last commit as this version's release; from then on a change to the
#                  SQL needs a new version in ces.control

DIST_DIR ?= dist
DEB_REVISION ?= 1

.PHONY: check-versions deb dist freeze

# PGXN wants three numbers in a version, so 1.1 is 1.1.0 there.
check-versions:
	@stale() { echo "$$1 does not have the version of ces.control, $(EXTVERSION)" >&2; exit 1; }; \
	test "$$(grep -cE '"version": "$(EXTVERSION)(\.0)?",' META.json)" = 2 || stale META.json; \
	head -n 1 debian/changelog | grep -qF '($(EXTVERSION)-' || stale debian/changelog; \
	grep -qx 'Version: *$(EXTVERSION)' packaging/ces.spec || stale packaging/ces.spec

# dpkg-buildpackage writes into the source and beside it, so it gets a copy.
deb: export DEB_MAINTAINER ?= $(shell sed -n 's/^Maintainer: //p' debian/control.in)
deb: check-versions
	@printenv DEB_MAINTAINER | grep -qxE '[^<>]+ <[^<> ]+>' || \
		{ echo "deb: DEB_MAINTAINER is not of the form 'Name <address>'" >&2; exit 1; }
	@dpkg-checkbuilddeps || { echo 'deb: run "sudo apt build-dep ./" first' >&2; exit 1; }
	@set -e; umask 022; work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; \
	mkdir -p '$(DIST_DIR)'; \
	cp -R . "$$work/ces"; \
	( \
		cd "$$work/ces"; \
		unset MAKEFLAGS MAKELEVEL; \
		export PG_SUPPORTED_VERSIONS=$(MAJORVERSION); \
		sed -i '1s/-[^-]*)/-$(DEB_REVISION))/' debian/changelog; \
		perl -pi -e 's/^Maintainer: \K.*/$$ENV{DEB_MAINTAINER}/' debian/control.in; \
		pg_buildext updatecontrol; \
		dpkg-buildpackage --build=binary --no-sign \
	); \
	mv "$$work"/*.deb '$(DIST_DIR)'

dist: check-versions
	@test -e .git || { echo 'dist: this is not a git clone' >&2; exit 1; }
	@git diff --quiet HEAD -- || echo 'dist: the archive leaves out uncommitted changes' >&2
	@mkdir -p '$(DIST_DIR)'
	git archive --prefix=ces-$(EXTVERSION)/ --output='$(DIST_DIR)/ces-$(EXTVERSION).tar.gz' HEAD

freeze: ces--$(EXTVERSION).sql
	@test -z "$$(git status --porcelain)" || { echo 'freeze: commit your changes first' >&2; exit 1; }
	@! grep -q '^$(EXTVERSION) ' upgrades/releases.list || \
		{ echo 'freeze: $(EXTVERSION) is already released' >&2; exit 1; }
	commit=$$(git rev-parse HEAD) && checksum=$$(sha256sum < $< | cut -d ' ' -f 1) && \
		echo "$(EXTVERSION) $$commit $$checksum" >> upgrades/releases.list
	echo '-- The changes to tables since $(EXTVERSION); see README.md.' > upgrades/from-$(EXTVERSION).sql
