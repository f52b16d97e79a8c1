# shellcheck shell=bash
# What the scripts that set up, stage and check have in common.

say() {
	echo "$(basename "$0" .sh): $*"
}

die() {
	say "$@" >&2
	exit 1
}

# claim DIR makes DIR.  Anyone can write to /var/tmp, so someone else may have taken our name.
claim() {
	local dir=$1
	(umask 022 && mkdir -p "$dir")
	while [ ! -k "$dir" ] && [ "$dir" != / ]; do
		if [ -k "$(dirname "$dir")" ] && { [ -L "$dir" ] || [ ! -O "$dir" ]; }; then
			die "$dir belongs to another user; set STAGE_ROOT to another directory"
		fi
		dir=$(dirname "$dir")
	done
}
