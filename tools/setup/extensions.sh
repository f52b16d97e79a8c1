# shellcheck shell=bash
# Unpacks PostGIS and pgvector, whose types the tests compare with Debezium's spelling of them.

# The libraries of its raster and 3D modules are large, and no test needs them.
unpack_postgis() {
	local major libraries share
	major=$(pg_major)
	is_debians_postgres && ! is_unpacked "postgresql-$major-postgis-3" || return 0
	update_private_lists
	mapfile -t libraries < <(private_apt apt-cache depends "postgresql-$major-postgis-3" |
		sed -En 's/.*Depends: (lib(geos|proj|json-c).*)$/\1/p')
	unpack "$(with_dependencies "${libraries[@]}")" "postgresql-$major-postgis-3"{,-scripts}

	# The package leaves this link to its installation script.
	share=$CES_UNPACKED/usr/share/postgresql/$major/extension
	ln -sfn "$share/postgis-3.control" "$share/postgis.control"
}

# Debian 12 has no pgvector, but conda-forge's module suits any server of its major version.  Its
# build for 15 is too old to have halfvec and sparsevec.
unpack_pgvector() {
	local major prefix=$CES_UNPACKED.pgvector lib share
	local -A versions=([15]=0.5.1 [16]=0.7.4 [17]=0.8.1 [18]=0.8.1)
	major=$(pg_major)
	command -v micromamba >/dev/null && [ -n "${versions[$major]:-}" ] || return 0
	! is_unpacked "postgresql-$major-pgvector" || return 0
	say "downloading and unpacking into $CES_UNPACKED: pgvector"

	rm -rf "$prefix"
	micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
		"pgvector=${versions[$major]}" "libpq=$major"
	lib=$(pg_path pkglibdir) share=$(pg_path sharedir)
	install -D -t "$CES_UNPACKED${lib#"$CES_UNPACKED"}" "$prefix/lib/vector.so"
	install -D -m 644 -t "$CES_UNPACKED${share#"$CES_UNPACKED"}/extension" "$prefix"/share/extension/vector*
	rm -rf "$prefix"
	echo "postgresql-$major-pgvector" >>"$CES_UNPACKED/packages"
}
