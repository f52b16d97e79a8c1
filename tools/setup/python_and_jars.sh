# shellcheck shell=bash
# Fills $CES_CACHE with the Python packages and the jars that the lists in tools/ name.

# The cache keeps a copy of each list that it was filled from.
is_current() {
	cmp -s "tools/$1" "$CES_CACHE/installed/$1"
}

mark_current() {
	install -D -m 644 "tools/$1" "$CES_CACHE/installed/$1"
}

fetch_python_packages() {
	local list
	[ $# -gt 0 ] || return 0
	if ! "$CES_CACHE/venv/bin/python" -c 'import pip' 2>/dev/null; then
		say "making a Python environment in $CES_CACHE/venv"
		rm -f "$CES_CACHE"/installed/requirements-*
		python3 -m venv --clear "$CES_CACHE/venv"
	fi
	for list in requirements-run.txt "$@"; do
		is_current "$list" && continue
		say "fetching the Python packages of tools/$list"
		"$CES_CACHE/venv/bin/pip" install -q --disable-pip-version-check -r "tools/$list"
		mark_current "$list"
	done
}

# Patroni runs as the server's user, who may be unable to read the cache or the Python that made it.
unpack_patroni() {
	local list=tools/requirements-patroni.txt tree=$CES_UNPACKED/patroni
	cmp -s "$list" "$tree/requirements.txt" && return
	say "fetching the Python packages of $list"
	rm -rf "$tree"
	"$CES_CACHE/venv/bin/pip" --python /usr/bin/python3 install -q --disable-pip-version-check \
		--root-user-action=ignore --target "$tree" -r "$list"
	install -m 644 "$list" "$tree/requirements.txt"
}

# NAME.pom.xml fills $CES_CACHE/jars/NAME.
fetch_jars() {
	local pom jars
	for pom in "$@"; do
		is_current "$pom" && continue
		say "fetching the jars of tools/$pom, which can take a few minutes"
		jars=$CES_CACHE/jars/${pom%.pom.xml}
		rm -rf "$jars"
		install -D -m 644 "tools/$pom" "$jars/pom.xml"
		mvn -q -B -gs tools/maven-settings.xml -f "$jars/pom.xml" dependency:copy-dependencies \
			-DincludeScope=runtime -DoutputDirectory="$jars"
		mark_current "$pom"
	done
}
