/*
 * A stand-in for extensions that do unusual things during ALTER ROLE. The tests steer it in three ways.
 *
 * The setting meddler.on_password is SQL that its password checker runs for the role named "outer_role".
 * While meddler.plain_only is set, that checker refuses every hashed password, as credcheck does.
 * meddler_hide_object_access() installs an object access hook that calls no other.
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "commands/user.h"
#include "executor/spi.h"
#include "fmgr.h"
#include "utils/guc.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

static check_password_hook_type next_check;

static void
on_password(const char *role, const char *password, PasswordType kind, Datum until, bool forever)
{
	const char *sql = GetConfigOption("meddler.on_password", true, false);
	const char *plain_only = GetConfigOption("meddler.plain_only", true, false);

	if (next_check)
		next_check(role, password, kind, until, forever);
	if (plain_only && *plain_only && kind != PASSWORD_TYPE_PLAINTEXT)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("only plain text is taken"));
	if (sql && *sql && strcmp(role, "outer_role") == 0)
	{
		SPI_connect();
		SPI_execute(sql, false, 0);
		SPI_finish();
	}
	elog(NOTICE, "meddler saw %s %s", role, password);
}

static void
on_object_access(ObjectAccessType access, Oid class, Oid object, int part, void *argument)
{
}

PG_FUNCTION_INFO_V1(meddler_hide_object_access);
Datum
meddler_hide_object_access(PG_FUNCTION_ARGS)
{
	object_access_hook = on_object_access;
	PG_RETURN_VOID();
}

void
_PG_init(void)
{
	next_check = check_password_hook;
	check_password_hook = on_password;
}
