# shellcheck shell=bash
# Unpacks Debian packages without installing them.  This needs no root, and runs none of their
# scripts, so no service is started or restarted.

apt_dir=$CES_CACHE/apt
apt_options=()

# Runs apt-get or apt-cache with the machine's sources, but with package lists of our own.
private_apt() {
	"$1" -c "$apt_dir/apt.conf" "${apt_options[@]}" "${@:2}"
}

update_private_lists() {
	[ -z "${lists_are_current:-}" ] || return 0
	say "reading the package lists"
	mkdir -p "$apt_dir"/{lists,archives}/partial

	# The hooks refresh the machine's own caches, and apt's own user cannot enter our directory.
	cat >"$apt_dir/apt.conf" <<-END
		Dir::State::lists "$apt_dir/lists";
		Dir::Cache "$apt_dir";
		Dir::Log::Planner "";
		APT::Sandbox::User "$(id -un)";
		#clear APT::Update::Pre-Invoke;
		#clear APT::Update::Post-Invoke;
		#clear APT::Update::Post-Invoke-Success;
	END
	private_apt apt-get update -qq
	lists_are_current=yes
}

# extract DIR PACKAGE...
extract() {
	local downloads deb
	downloads=$(mktemp -d "$apt_dir/downloads.XXXXXX")
	(cd "$downloads" && private_apt apt-get download -qq "${@:2}")
	for deb in "$downloads"/*.deb; do
		dpkg-deb --extract "$deb" "$1"
	done
	rm -r "$downloads"
}

# A package's links expect it to be at the root.  Each is pointed at the unpacked file if there is
# one, and otherwise at the machine's.
repair_links() {
	local tree=$1 link target
	find "$tree" -type l \( -lname '/*' -o -xtype l \) ! -lname "$tree/*" -printf '%p\t%l\n' |
		while IFS=$'\t' read -r link target; do
			[[ $target == /* ]] || target=$(realpath -ms "${link%/*}/$target")
			target=${target#"$tree"}
			if [ -e "$tree$target" ] || [ -L "$tree$target" ]; then target=$tree$target; fi
			ln -sfn "$target" "$link"
		done
}

is_unpacked() {
	grep -qsxF "$1" "$CES_UNPACKED/packages"
}

# Adds packages to $CES_UNPACKED.  One that is there already stays as it is: a server may be
# running from it, and must go on matching its headers.
unpack() {
	local package new=() incoming=$CES_UNPACKED.incoming
	for package in $(printf '%s\n' "$@" | sort -u); do
		is_unpacked "$package" || new+=("$package")
	done
	[ ${#new[@]} -gt 0 ] || return 0
	say "downloading and unpacking into $CES_UNPACKED: ${new[*]}"

	# An interrupted download must not leave a program that looks complete.
	rm -rf "$incoming"
	extract "$incoming" "${new[@]}"
	cp -a --link --remove-destination "$incoming/." "$CES_UNPACKED"
	rm -rf "$incoming"
	repair_links "$CES_UNPACKED"

	# cppcheck looks for its configuration at the root, or else beside its program.
	if [[ " ${new[*]} " == *" cppcheck "* ]]; then
		ln -sfn "$(find "$CES_UNPACKED/usr" -type d -path '*/cppcheck/cfg')" "$CES_UNPACKED/usr/bin/cfg"
	fi
	printf '%s\n' "${new[@]}" >>"$CES_UNPACKED/packages"
}

# Prints the packages and whatever they need that the machine lacks.  The C library is left out,
# because it works only with the machine's own loader.
with_dependencies() {
	local plan
	[ $# -gt 0 ] || return 0
	plan=$(private_apt apt-get install --simulate --no-install-recommends \
		--allow-change-held-packages "$@") || die "apt cannot provide $*: $plan"
	printf '%s\n' "$@"
	awk '$1 == "Inst" && $2 !~ /^(libc6|libc-|locales)/ { print $2 }' <<<"$plan"
}
