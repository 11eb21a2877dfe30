# rpm.sh builds the files, and defines the macros that this uses.
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none
%global __requires_exclude_from ^/usr/share/doc/

Name: pg_scram_%{major}
Version: %{release_version}
Release: 1
Summary: SCRAM verifier and password audit extension for PostgreSQL
License: PostgreSQL
Requires: postgresql%{major}-server >= %{minor}

%description
pg_scram makes SCRAM-SHA-256 verifiers at any iteration count, audits the
secrets in pg_authid, and helps to fix them without locking anyone out.

%install
cp -a "%{built_files}/." "%{buildroot}"

%files
/usr/pgsql-%{major}/lib/pg_scram.so
/usr/pgsql-%{major}/share/extension/pg_scram*
%doc /usr/share/doc/%{name}
%license /usr/share/licenses/%{name}
