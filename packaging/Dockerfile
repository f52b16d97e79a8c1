# UNTESTED: this image has not been built or run.
#
# PostgreSQL's official image, with ces installed and preloaded.  From the top of a clone:
#
#   docker build --file packaging/Dockerfile --build-arg PG_MAJOR=18 --tag postgres-ces .

ARG PG_MAJOR=18

FROM postgres:${PG_MAJOR}-bookworm AS build
COPY . /ces
WORKDIR /ces
RUN tools/setup.sh build && make -j"$(nproc)" && make install DESTDIR=/installed

FROM postgres:${PG_MAJOR}-bookworm
RUN apt-get update && \
    apt-get install -y --no-install-recommends ca-certificates libcurl4 libprotobuf-c1 librdkafka1 && \
    rm -rf /var/lib/apt/lists/*
COPY --from=build /installed/usr /usr
COPY LICENSE /usr/share/doc/ces/

# initdb copies the sample, so a new data directory starts with these.
RUN printf '%s\n' "shared_preload_libraries = 'ces'" "wal_level = logical" \
    >> /usr/share/postgresql/postgresql.conf.sample
