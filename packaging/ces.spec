# UNTESTED: this package has not been built or installed on a system that uses RPM.
#
# It follows the layout of the PostgreSQL project's own RPMs.  From the top of a clone:
#
#   make dist
#   rpmbuild -bb --define "_sourcedir $PWD/dist" --define 'pgmajorversion 18' packaging/ces.spec

%{!?pgmajorversion:%global pgmajorversion 18}
%{!?pginstdir:%global pginstdir /usr/pgsql-%{pgmajorversion}}
%global pg_config %{pginstdir}/bin/pg_config

Name:           ces_%{pgmajorversion}
Version:        1.1
Release:        1%{?dist}
Summary:        Change event streaming and change data capture for PostgreSQL
License:        PostgreSQL
Source0:        ces-%{version}.tar.gz

BuildRequires:  gcc
BuildRequires:  make
BuildRequires:  libcurl-devel >= 7.77
BuildRequires:  librdkafka-devel >= 2.0
BuildRequires:  openssl-devel
BuildRequires:  postgresql%{pgmajorversion}-devel
BuildRequires:  protobuf-c-compiler
BuildRequires:  protobuf-c-devel
BuildRequires:  protobuf-compiler
Requires:       librdkafka >= 2.0
Requires:       postgresql%{pgmajorversion}-server

%description
The ces extension streams committed row changes to Kafka, Azure Event Hubs or
a webhook, and records them in change tables, under the names that SQL Server
uses. It runs inside the server, so there is no connector to deploy.

%prep
%autosetup -n ces-%{version}

%build
%make_build PG_CONFIG=%{pg_config}

%install
%make_install PG_CONFIG=%{pg_config}

%files
%license LICENSE
%doc README.md CHANGELOG.md docs monitoring
%{pginstdir}/lib/ces.so
%{pginstdir}/share/extension/ces*
