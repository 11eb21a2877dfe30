/*
 * Uses the server's structs that pgrx has no bindings for, such as Port, HbaLine and WalSnd.
 *
 * build.rs compiles this file against the server's own headers, so the C compiler works out the layouts
 * of each version. shim.rs declares these functions for Rust.
 */
#include "postgres.h"

/*
 * All that the server's headers and this file need of OpenSSL and of GSSAPI, whose types RFC 2744 fixes.
 * build.rs supplies empty headers for both libraries. The functions are those of the server's own process.
 */
#ifdef USE_OPENSSL
typedef struct ssl_st SSL;
typedef struct ssl_ctx_st SSL_CTX;
typedef struct x509_st X509;

/* OpenSSL 1.1 ignores this option. LibreSSL lacks the function, which is why it is weak. */
#define SSL_OP_CLEANSE_PLAINTEXT 2
extern uint64 SSL_set_options(SSL *ssl, uint64 options) __attribute__((weak));
#endif

#ifdef ENABLE_GSS
typedef struct
{
	size_t		length;
	void	   *value;
} gss_buffer_desc;
typedef void *gss_cred_id_t, *gss_ctx_id_t, *gss_name_t;

extern uint32 gss_unwrap(uint32 *minor, gss_ctx_id_t context, gss_buffer_desc *input,
						 gss_buffer_desc *output, int *is_encrypted, uint32 *quality);
extern uint32 gss_release_buffer(uint32 *minor, gss_buffer_desc *buffer);
#endif

#include <netinet/in.h>

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_database.h"
#include "catalog/pg_db_role_setting.h"
#include "catalog/pg_shseclabel.h"
#include "catalog/pg_type.h"
#include "commands/event_trigger.h"
#include "commands/prepare.h"
#include "common/saslprep.h"
#include "executor/spi.h"
#include "libpq/libpq.h"
#include "miscadmin.h"
#include "postmaster/bgworker_internals.h"
#include "postmaster/interrupt.h"
#include "postmaster/postmaster.h"
#include "regex/regex.h"
#include "replication/walreceiver.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "tcop/tcopprot.h"
#include "utils/array.h"
#include "utils/backend_status.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"

/* Copies an IP address and returns its length in bytes, which is 0 for a Unix socket. */
static size_t
copy_address(const SockAddr *from, unsigned char address[16])
{
	switch (from->addr.ss_family)
	{
		case AF_INET:
			memcpy(address, &((const struct sockaddr_in *) &from->addr)->sin_addr, 4);
			return 4;
		case AF_INET6:
			memcpy(address, &((const struct sockaddr_in6 *) &from->addr)->sin6_addr, 16);
			return 16;
		default:
			return 0;
	}
}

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
	return copy_address(&MyProcPort->raddr, address);
}

bool
shim_client_uses_tls(void)
{
	return MyProcPort->ssl_in_use;
}

bool
shim_client_uses_gss_encryption(void)
{
#ifdef ENABLE_GSS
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

/* The number of that line, which is 0 if there is none, and the name of its file. */
int
shim_client_hba_place(const char **file)
{
#if PG_VERSION_NUM >= 160000
	*file = MyProcPort->hba->sourcefile;
#else
	*file = HbaFileName;
#endif
	return MyProcPort->hba->linenumber;
}

/* The application name in the client's startup packet, or NULL. */
const char *
shim_client_application_name(void)
{
	return MyProcPort->application_name;
}

/* Whether the method has accepted the client. Its certificate can still be refused. */
bool
shim_client_is_identified(void)
{
#if PG_VERSION_NUM >= 160000
	return MyClientConnectionInfo.authn_id != NULL;
#else
	return MyProcPort->authn_id != NULL;
#endif
}

/* Whether the server holds input that the client sent ahead of its turn. */
bool
shim_client_has_unread_input(void)
{
#if PG_VERSION_NUM >= 170000
	return pq_buffer_remaining_data() > 0;
#else
	return pq_buffer_has_data();
#endif
}

/* Stops authentication_timeout, or starts it afresh. */
void
shim_client_set_timeout(bool is_running)
{
	if (is_running)
		enable_timeout_after(STATEMENT_TIMEOUT, AuthenticationTimeout * 1000);
	else
		disable_timeout(STATEMENT_TIMEOUT, false);
}

/*
 * Sends AuthenticationCleartextPassword, and has OpenSSL wipe what it decrypts from now on. After the timeout, the
 * server ends the login as it would at authentication_timeout.
 */
void
shim_client_request_password(int timeout_ms)
{
	static const char request[] = {0, 0, 0, AUTH_REQ_PASSWORD};

#ifdef USE_OPENSSL
	if (MyProcPort->ssl_in_use && SSL_set_options != NULL)
		SSL_set_options(MyProcPort->ssl, SSL_OP_CLEANSE_PLAINTEXT);
#endif
	enable_timeout_after(STATEMENT_TIMEOUT, timeout_ms);
	/* If the client has gone, the next read says so. */
	(void) pq_putmessage('R', request, sizeof(request));
	(void) pq_flush();
}

/*
 * Reads like read(2), without passing through the server's buffers. TLS is decrypted, but GSS packets
 * arrive as they were sent.
 */
ssize_t
shim_client_read(void *buffer, size_t length)
{
#ifdef ENABLE_GSS
	if (be_gssapi_get_enc(MyProcPort))
	{
		ssize_t		result;

		MyProcPort->gss->enc = false;
		result = secure_read(MyProcPort, buffer, length);
		MyProcPort->gss->enc = true;
		return result;
	}
#endif
	return secure_read(MyProcPort, buffer, length);
}

/* Decrypts a GSS packet in place, and leaves no other copy. Returns its new length, or -1. */
ssize_t
shim_client_decrypt(void *packet, size_t length)
{
	ssize_t		result = -1;
#ifdef ENABLE_GSS
	gss_buffer_desc input = {length, packet};
	gss_buffer_desc output = {0, NULL};
	uint32		minor;
	int			is_encrypted = 0;

	if (gss_unwrap(&minor, MyProcPort->gss->ctx, &input, &output, &is_encrypted, NULL) == 0 &&
		is_encrypted && output.length <= length)
		result = output.length;
	if (output.length > 0)
	{
		memcpy(packet, output.value, Max(result, 0));
		explicit_bzero(output.value, output.length);
	}
	gss_release_buffer(&minor, &output);
#else
	(void) packet;
	(void) length;
#endif
	return result;
}

/* Whether the server is waiting for a message from its client. */
bool
shim_is_reading_from_client(void)
{
	return pq_is_reading_msg();
}

/* Whether this backend has yet to run login event triggers, which can still refuse its client. */
bool
shim_awaits_login_triggers(void)
{
#if PG_VERSION_NUM >= 170000
	return IsInitProcessingMode() && event_triggers && MyDatabaseHasLoginEventTriggers;
#else
	return false;
#endif
}

/* In the postmaster: whether a background worker of this name has been given a slot. */
bool
shim_has_worker(const char *name)
{
#if PG_VERSION_NUM >= 180000
	dlist_iter	iter;

	dlist_foreach(iter, &BackgroundWorkerList)
		if (strcmp(dlist_container(RegisteredBgWorker, rw_lnode, iter.cur)->rw_worker.bgw_name, name) == 0)
			return true;
#else
	slist_iter	iter;

	slist_foreach(iter, &BackgroundWorkerList)
		if (strcmp(slist_container(RegisteredBgWorker, rw_lnode, iter.cur)->rw_worker.bgw_name, name) == 0)
			return true;
#endif
	return false;
}

/* Gives a background worker the handlers of a backend, with which SIGTERM also ends a wait for a lock. */
void
shim_worker_handle_signals(void)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
}

/*
 * Returns the prepared password in the current memory context, or NULL if SASLprep rejects it.
 *
 * pg_saslprep() frees its copies in UTF-32 without wiping them. So it gets a generation context, which
 * hands out one block from front to back, and keeps that block while any chunk of it is in use. All that
 * pg_saslprep() allocates then lies between two chunks of ours, where we can wipe it.
 */
char *
shim_saslprep(const char *password)
{
	/* A byte becomes at most 24, and a chunk may get a block of its own above a sixteenth of the size. */
	const Size	size = 8192 + 512 * strlen(password);
	const bool	has_assertions = strcmp(GetConfigOption("debug_assertions", false, false), "on") == 0;
	MemoryContext caller = CurrentMemoryContext;
#if PG_VERSION_NUM >= 150000
	MemoryContext scratch = GenerationContextCreate(caller, "pg_scram SASLprep", 0, size, size);
#else
	MemoryContext scratch = GenerationContextCreate(caller, "pg_scram SASLprep", size);
#endif
	char	   *first = MemoryContextAlloc(scratch, 1);
	char	   *last;
	char	   *prepared;
	char	   *copy = NULL;
	bool		is_accepted;

	MemoryContextSwitchTo(scratch);
	is_accepted = pg_saslprep(password, &prepared) == SASLPREP_SUCCESS;
	last = palloc(1);
	MemoryContextSwitchTo(caller);
	if (is_accepted)
		copy = palloc_extended(strlen(prepared) + 1, MCXT_ALLOC_NO_OOM);
	if (copy != NULL)
		strcpy(copy, prepared);

	/* A server with assertions wipes whatever is freed, and needs the chunks' headers intact. */
	if (!has_assertions && (uintptr_t) last - (uintptr_t) first < size)
		explicit_bzero(first, (uintptr_t) last - (uintptr_t) first);
	MemoryContextDelete(scratch);
	if (is_accepted && copy == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	return copy;
}

/*
 * Runs work under these error contexts, and returns false if it raises an error. That error is still pending then,
 * with all its fields, and the caller must throw it again.
 */
bool
shim_try(void (*work) (void *), void *argument, ErrorContextCallback *contexts)
{
	const MemoryContext caller = CurrentMemoryContext;
	volatile bool has_returned = false;

	PG_TRY();
	{
		error_context_stack = contexts;
		work(argument);
		has_returned = true;
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
	}
	PG_END_TRY();
	return has_returned;
}

/* The text of a string in a parse tree. */
const char *
shim_string_value(void *node)
{
	return strVal(node);
}

/* shim.rs has the same struct. */
typedef struct
{
	int			pid;
	Oid			role;
	Oid			database;
	unsigned char address[16];
	size_t		address_length;
	bool		uses_tls;
	bool		uses_gss_encryption;
	bool		is_replication;
	bool		is_worker;
	bool		is_standby;
	TimestampTz started;
	char		application_name[NAMEDATALEN];
} ShimSession;

/* Takes a new snapshot of the server's processes, as pg_stat_activity does, and counts them. */
int
shim_count_processes(void)
{
	pgstat_clear_backend_activity_snapshot();
	return pgstat_fetch_stat_numbackends();
}

/* The process id of the walsender in this slot if its client replays the WAL, and else 0. */
static pid_t
replaying_walsender(int slot)
{
	WalSnd	   *sender = &WalSndCtl->walsnds[slot];
	pid_t		pid;

	SpinLockAcquire(&sender->mutex);
	pid = sender->apply == InvalidXLogRecPtr ? 0 : sender->pid;
	SpinLockRelease(&sender->mutex);
	return pid;
}

/* A logical walsender is connected to a database. */
static bool
serves_standby(const PgBackendStatus *status)
{
	if (status->st_backendType != B_WAL_SENDER || OidIsValid(status->st_databaseid))
		return false;
	for (int i = 0; i < max_wal_senders; i++)
		if (replaying_walsender(i) == status->st_procpid)
			return true;
	return false;
}

/* Describes the process with this number, from 1. Returns false if it is not a client. It may raise an error. */
bool
shim_describe_session(int number, ShimSession *session)
{
#if PG_VERSION_NUM >= 160000
	const PgBackendStatus *status = &pgstat_get_local_beentry_by_index(number)->backendStatus;
#else
	const PgBackendStatus *status = &pgstat_fetch_stat_local_beentry(number)->backendStatus;
#endif

	session->pid = status->st_procpid;
	session->role = status->st_userid;
	session->database = status->st_databaseid;
	session->address_length = copy_address(&status->st_clientaddr, session->address);
	session->uses_tls = status->st_ssl;
	session->uses_gss_encryption = status->st_gss && status->st_gssstatus->gss_enc;
	session->is_replication = status->st_backendType == B_WAL_SENDER;
	session->is_worker = status->st_backendType == B_BG_WORKER;
	session->is_standby = serves_standby(status);
	session->started = status->st_proc_start_timestamp;
	if (session->is_worker)
	{
		const char *type = GetBackgroundWorkerTypeByPid(status->st_procpid);

		if (type == NULL || strcmp(type, "parallel worker") == 0)
			return false;
		strlcpy(session->application_name, type, NAMEDATALEN);
		return OidIsValid(session->role) && OidIsValid(session->database);
	}
	strlcpy(session->application_name, status->st_appname, NAMEDATALEN);
	return OidIsValid(session->role) && (status->st_backendType == B_BACKEND || session->is_replication);
}

/* The sum of the process ids of the walsenders whose client replays the WAL, which changes when they do. */
int64
shim_sum_standbys(void)
{
	int64		sum = 0;

	for (int i = 0; i < max_wal_senders; i++)
		sum += replaying_walsender(i);
	return sum;
}

/* The process id of this standby's walreceiver and the port that it streams from, or 0 unless it is connected. */
int
shim_walreceiver(int *port)
{
	pid_t		pid;

	SpinLockAcquire(&WalRcv->mutex);
	pid = WalRcv->ready_to_display ? WalRcv->pid : 0;
	*port = WalRcv->sender_port;
	SpinLockRelease(&WalRcv->mutex);
	return pid;
}

/* Adds a row to pg_db_role_setting. Each entry is name=value. */
void
shim_insert_role_settings(Oid role, Oid database, char *const *entries, int count)
{
	Datum	   *texts = palloc(count * sizeof(Datum));
	Datum		values[Natts_pg_db_role_setting];
	bool		nulls[Natts_pg_db_role_setting] = {false};
	Relation	catalog;

	if (OidIsValid(database))
		shdepLockAndCheckObject(DatabaseRelationId, database);
	for (int i = 0; i < count; i++)
		texts[i] = CStringGetTextDatum(entries[i]);
	values[Anum_pg_db_role_setting_setdatabase - 1] = ObjectIdGetDatum(database);
	values[Anum_pg_db_role_setting_setrole - 1] = ObjectIdGetDatum(role);
	values[Anum_pg_db_role_setting_setconfig - 1] =
		PointerGetDatum(construct_array(texts, count, TEXTOID, -1, false, TYPALIGN_INT));

	catalog = table_open(DbRoleSettingRelationId, RowExclusiveLock);
	CatalogTupleInsert(catalog, heap_form_tuple(RelationGetDescr(catalog), values, nulls));
	InvokeObjectPostAlterHookArg(DbRoleSettingRelationId, database, 0, role, false);
	table_close(catalog, NoLock);
}

/* The label that this provider has on a role in this snapshot, or NULL. Both catalog and index are locked. */
static char *
label_in(Snapshot snapshot, Oid role, const char *provider)
{
	Relation	catalog = table_open(SharedSecLabelRelationId, NoLock);
	ScanKeyData keys[3];
	SysScanDesc scan;
	HeapTuple	row;
	bool		is_null;
	char	   *label = NULL;

	ScanKeyInit(&keys[0], Anum_pg_shseclabel_objoid, BTEqualStrategyNumber, F_OIDEQ, role);
	ScanKeyInit(&keys[1], Anum_pg_shseclabel_classoid, BTEqualStrategyNumber, F_OIDEQ, AuthIdRelationId);
	ScanKeyInit(&keys[2], Anum_pg_shseclabel_provider, BTEqualStrategyNumber, F_TEXTEQ,
				CStringGetTextDatum(provider));
	scan = systable_beginscan(catalog, SharedSecLabelObjectIndexId, criticalSharedRelcachesBuilt, snapshot, 3, keys);
	row = systable_getnext(scan);
	/* The inline heap_getattr calls a function that older minor releases lack. */
	if (row != NULL)
		label = TextDatumGetCString(SPI_getbinval(row, RelationGetDescr(catalog), Anum_pg_shseclabel_label, &is_null));
	systable_endscan(scan);
	table_close(catalog, NoLock);
	return label;
}

/*
 * Reads a role's security label without waiting, also before a database is chosen. Returns false if somebody
 * keeps the catalog locked.
 *
 * Unless is_fresh, it reads with the catalog snapshot that this backend has now. The server keeps that one until
 * it next takes a lock. So just after authentication, it is the one from before the client's challenge.
 */
bool
shim_read_label(Oid role, const char *provider, bool is_fresh, char **label)
{
	Snapshot	snapshot;
	bool		is_locked;

	if (is_fresh)
		InvalidateCatalogSnapshot();
	snapshot = RegisterSnapshot(GetCatalogSnapshot(SharedSecLabelRelationId));
	is_locked = ConditionalLockRelationOid(SharedSecLabelRelationId, AccessShareLock) &&
		ConditionalLockRelationOid(SharedSecLabelObjectIndexId, AccessShareLock);
	if (is_locked)
		*label = label_in(snapshot, role, provider);
	UnregisterSnapshot(snapshot);
	return is_locked;
}

/* Compiles a pattern as pg_hba does, in the current memory context. Returns NULL if it is invalid. */
regex_t *
shim_regex_compile(const pg_wchar *pattern, size_t length)
{
	regex_t    *regex = palloc0(sizeof(regex_t));

	return pg_regcomp(regex, pattern, length, REG_ADVANCED, C_COLLATION_OID) == REG_OKAY ? regex : NULL;
}

/* It takes NULL too, and raises no error. */
void
shim_regex_free(regex_t *regex)
{
	if (regex != NULL)
		pg_regfree(regex);
}

bool
shim_regex_is_valid(const pg_wchar *pattern, size_t length)
{
	regex_t    *regex = shim_regex_compile(pattern, length);

	shim_regex_free(regex);
	return regex != NULL;
}

bool
shim_regex_matches(regex_t *regex, const pg_wchar *text, size_t length)
{
	return pg_regexec(regex, text, length, 0, NULL, 0, NULL, 0) == REG_OKAY;
}

/* Replaces the text of this backend's entry in pg_stat_activity, which must exist. It raises no error. */
void
shim_replace_activity(const char *text, size_t length)
{
	volatile PgBackendStatus *entry = MyBEEntry;
	const size_t size = pgstat_track_activity_query_size;

	length = Min(length, size - 1);
	PGSTAT_BEGIN_WRITE_ACTIVITY(entry);
	memcpy(entry->st_activity_raw, text, length);
	memset(entry->st_activity_raw + length, 0, size - length);
	PGSTAT_END_WRITE_ACTIVITY(entry);
}

/* A new, empty context that goes when the server has finished with its client's next message. */
MemoryContext
shim_child_of_message_context(void)
{
	return AllocSetContextCreate(MessageContext, "pg_scram next message", ALLOCSET_SMALL_SIZES);
}

/* The text of a prepared statement and its length, or NULL. It raises no error. */
const char *
shim_prepared_text(const char *name, size_t *length)
{
	const PreparedStatement *prepared = FetchPreparedStatement(name, false);
	const RawStmt *parsed = prepared != NULL ? prepared->plansource->raw_parse_tree : NULL;
	const char *text;

	if (parsed == NULL)
		return NULL;
	text = prepared->plansource->query_string + Max(parsed->stmt_location, 0);
	*length = parsed->stmt_len > 0 ? strnlen(text, parsed->stmt_len) : strlen(text);
	return text;
}

/*
 * In the log hook: passes the entry to the next hook and logs it, as if that were the client's statement. Afterwards
 * the server only sends the entry to the client.
 */
void
shim_log_now(ErrorData *report, const char *statement, emit_log_hook_type next)
{
	const char *const real_statement = debug_query_string;
	const emit_log_hook_type first = emit_log_hook;
	const bool	goes_to_client = report->output_to_client;

	PG_TRY();
	{
		debug_query_string = statement;
		if (next != NULL)
			next(report);
		emit_log_hook = NULL;
		report->output_to_client = false;
		EmitErrorReport();
	}
	PG_FINALLY();
	{
		debug_query_string = real_statement;
		emit_log_hook = first;
	}
	PG_END_TRY();
	report->output_to_client = goes_to_client;
	report->output_to_server = false;
}
