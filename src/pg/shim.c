/*
 * Reads the server's structs that pgrx has no bindings for: Port, HbaLine and regex_t.
 *
 * build.rs compiles this file against the server's own headers, so the C compiler works out the layouts
 * of each version. shim.rs declares these functions for Rust.
 */
#include "postgres.h"

/*
 * With these defined, libpq-be.h would need the headers of OpenSSL and Kerberos. They change only the types
 * of some pointers, and fields that come after all of those that are read here.
 */
#ifdef ENABLE_GSS
#define SERVER_HAS_GSS
#endif
#undef ENABLE_GSS
#undef USE_OPENSSL

#include <netinet/in.h>

#include "catalog/pg_collation.h"
#include "libpq/libpq-be.h"
#include "miscadmin.h"
#include "postmaster/postmaster.h"
#include "regex/regex.h"

/* Whether this backend has matched its client against pg_hba, and is still authenticating it. */
bool
shim_is_authenticating(void)
{
	return ClientAuthInProgress && MyProcPort != NULL && MyProcPort->hba != NULL;
}

/* The functions that start with shim_client may be called only while that is true. */

const char *
shim_client_role(void)
{
	return MyProcPort->user_name;
}

const char *
shim_client_database(void)
{
	return MyProcPort->database_name;
}

/* Copies the client's IP address and returns its length in bytes, which is 0 on the Unix socket. */
size_t
shim_client_address(unsigned char address[16])
{
	const struct sockaddr_storage *remote = &MyProcPort->raddr.addr;

	switch (remote->ss_family)
	{
		case AF_INET:
			memcpy(address, &((const struct sockaddr_in *) remote)->sin_addr, 4);
			return 4;
		case AF_INET6:
			memcpy(address, &((const struct sockaddr_in6 *) remote)->sin6_addr, 16);
			return 16;
		default:
			return 0;
	}
}

bool
shim_client_uses_tls(void)
{
	return MyProcPort->ssl_in_use;
}

bool
shim_client_uses_gss_encryption(void)
{
#ifdef SERVER_HAS_GSS
	extern bool be_gssapi_get_enc(Port *port);

	return be_gssapi_get_enc(MyProcPort);
#else
	return false;
#endif
}

bool
shim_client_has_certificate(void)
{
	return MyProcPort->peer_cert_valid;
}

/* The common name in the client's certificate, or NULL. */
const char *
shim_client_certificate_name(void)
{
	return MyProcPort->peer_cn;
}

/* The method of the matching pg_hba line, as pg_hba spells it. */
const char *
shim_client_method(void)
{
	UserAuth	method = MyProcPort->hba->auth_method;

	return hba_authname(method == uaImplicitReject ? uaReject : method);
}

/* The text of the matching pg_hba line, or NULL if no line matched. */
const char *
shim_client_hba_line(void)
{
	return MyProcPort->hba->rawline;
}

/* Compiles a pattern as pg_hba does, in the current memory context. Returns NULL if it is invalid. */
regex_t *
shim_regex_compile(const pg_wchar *pattern, size_t length)
{
	regex_t    *regex = palloc0(sizeof(regex_t));

	return pg_regcomp(regex, pattern, length, REG_ADVANCED, C_COLLATION_OID) == REG_OKAY ? regex : NULL;
}

bool
shim_regex_matches(regex_t *regex, const pg_wchar *text, size_t length)
{
	return pg_regexec(regex, text, length, 0, NULL, 0, NULL, 0) == REG_OKAY;
}
