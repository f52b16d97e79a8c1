# shellcheck shell=bash
# Makes Debian machines in directories, with this machine's release, mirrors and proxies.

# What pip, apt and Maven need in order to reach the network as they do here.
network_files=(/etc/hosts /etc/resolv.conf /etc/pip.conf /usr/local/share/ca-certificates)
network_variables='^((https?|no|all)_proxy|PIP_(EXTRA_)?INDEX_URL|PIP_TRUSTED_HOST|MAVEN_OPTS)='

# in_chroot ROOT COMMAND...: mounts and processes are in namespaces that end with the command.
in_chroot() {
	local network
	mapfile -t network < <(env | grep -iE "$network_variables")

	# The shell stays as process 1, which has to reap the children of a killed server.
	# shellcheck disable=SC2016
	env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root LANG=C.UTF-8 "${network[@]}" \
		DEBIAN_FRONTEND=noninteractive unshare --mount --pid --fork --kill-child bash -ec '
			mount --rbind /dev "$1/dev"
			mount -t proc proc "$1/proc"
			chroot "$@"
			exit' - "$@"
}

debian_sources() {
	# shellcheck disable=SC2016
	private_apt apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) $(COMPONENT)' \
		'Identifier: Packages' 'Origin: Debian' | sort -u
}

copy_network_settings() {
	local root=$1 file
	for file in "${network_files[@]}"; do
		if [ -e "$file" ]; then cp -RL --parents --remove-destination "$file" "$root"; fi
	done
	for file in .m2/settings.xml .config/pip/pip.conf; do
		[ -f "$HOME/$file" ] || continue
		install -D -m 644 "$HOME/$file" "$root/root/$file"
		install -D -m 644 "$HOME/$file" "$root/etc/skel/$file"
	done
	debian_sources >"$root/etc/apt/sources.list"
	apt-config dump | awk '/^Acquire::(https?::|Check-)/' >"$root/etc/apt/apt.conf.d/90network"
}

# Debian's smallest system, and make.  It has no compiler, Python, Java, git or PostgreSQL.
make_bare_debian() {
	local root=$1 release mirror packages
	release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
	update_private_lists
	mirror=$(debian_sources | awk -v release="$release" '$3 == release && !seen++ { print $2 }')
	[ -n "$mirror" ] || die "this machine's apt has no mirror of Debian $release"
	packages=$(with_dependencies debootstrap)
	unpack "$packages"

	say "making a bare Debian $release, which takes a minute or two"
	DEBOOTSTRAP_DIR=$CES_UNPACKED/usr/share/debootstrap unshare --mount tools/with_unpacked.sh \
		"$CES_UNPACKED/usr/sbin/debootstrap" --variant=minbase --include=make \
		"$release" "$root" "$mirror" >"$root.log" 2>&1 ||
		{ tail "$root.log" && die "debootstrap failed"; }
	copy_network_settings "$root"
}

# The chroot shares our network, so its server gets a Unix socket and no TCP port.
keep_server_off_network() {
	mkdir -p "$1/etc/postgresql-common/createcluster.d"
	echo "listen_addresses = ''" >"$1/etc/postgresql-common/createcluster.d/fresh.conf"
}

# Adds sudo, a user who may use it, and the oldest minor release of PostgreSQL that apt offers.
add_user_and_postgres() {
	local root=$1 major versions package packages=(sudo)
	in_chroot "$root" apt-get update -qq
	major=$(in_chroot "$root" apt-cache depends postgresql |
		sed -En 's/.*Depends: postgresql-([0-9]+)$/\1/p')
	mapfile -t versions < <(in_chroot "$root" apt-cache madison "postgresql-$major" |
		awk '!seen[$3]++ { print $3 }')
	[ ${#versions[@]} -gt 1 ] || say "apt offers one minor release, so this server is not behind"
	for package in "postgresql-$major" "postgresql-client-$major" libpq5; do
		packages+=("$package=${versions[-1]}")
	done

	keep_server_off_network "$root"
	say "installing PostgreSQL ${versions[-1]} in the chroot; the newest is ${versions[0]}"
	in_chroot "$root" apt-get install -qq -y --no-install-recommends "${packages[@]}" \
		>"$root.log" 2>&1 || { tail "$root.log" && die "could not install PostgreSQL"; }

	# The group lets the checks see the cluster's files.
	in_chroot "$root" useradd --create-home --groups postgres newcomer
	chmod g+rx "$root/var/lib/postgresql/$major/main"
	printf '%s\n' 'newcomer ALL=(ALL) NOPASSWD: ALL' 'Defaults !fqdn' \
		'Defaults env_keep += "DEBIAN_FRONTEND *_proxy"' >"$root/etc/sudoers.d/newcomer"
}
