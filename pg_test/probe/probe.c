/*
 * A stand-in for other extensions, which tells the tests what the server shows to one. Like
 * credcheck, it does not call the password checkers that were loaded before it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/defrem.h"
#include "commands/user.h"
#include "fmgr.h"
#include "libpq/auth.h"
#include "libpq/libpq-be.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

static ProcessUtility_hook_type next_utility;
static ClientAuthentication_hook_type next_login;
static emit_log_hook_type next_log;

static void
on_password(const char *role, const char *password, PasswordType kind, Datum until, bool forever)
{
	elog(NOTICE, "check %s %s %s", role, kind == PASSWORD_TYPE_PLAINTEXT ? "plain" : "hashed", password);
}

static const char *
password_in(const AlterRoleStmt *command)
{
	ListCell   *cell;

	foreach(cell, command->options)
	{
		DefElem    *option = lfirst(cell);

		if (strcmp(option->defname, "password") == 0 && option->arg)
			return defGetString(option);
	}
	return "none";
}

/* credcheck reads the command before it runs, and Citus the catalog after. */
static void
on_utility(PlannedStmt *plan, const char *text, bool is_read_only, ProcessUtilityContext context,
		   ParamListInfo parameters, QueryEnvironment *environment, DestReceiver *receiver,
		   QueryCompletion *completion)
{
	const AlterRoleStmt *command = IsA(plan->utilityStmt, AlterRoleStmt) ? (AlterRoleStmt *) plan->utilityStmt : NULL;

	if (command)
		elog(NOTICE, "before %s", password_in(command));
	(next_utility ? next_utility : standard_ProcessUtility)
		(plan, text, is_read_only, context, parameters, environment, receiver, completion);
	if (command)
	{
		const char *detail = NULL;
		const char *stored;

		CommandCounterIncrement();
		stored = get_role_password(command->role->rolename, (void *) &detail);
		elog(NOTICE, "after %s %s", password_in(command), stored ? stored : "none");
	}
}

/* The pg_hba line that took this connection. */
static char *
matched_line(void)
{
#if PG_VERSION_NUM >= 160000
	const char *file = MyProcPort->hba->sourcefile;
#else
	const char *file = HbaFileName;
#endif

	return psprintf("%s line %d", file ? strrchr(file, '/') + 1 : "none", MyProcPort->hba->linenumber);
}

/* A client that gets in is told its application_name. */
static void
on_login(Port *port, int status)
{
	if (next_login)
		next_login(port, status);
	if (status != STATUS_OK)
		elog(LOG, "the probe saw a failed login");
	SetConfigOption("application_name", matched_line(), PGC_USERSET, PGC_S_OVERRIDE);
}

/*
 * One that does not is told the error's hint. The matched line is in the postmaster's memory, which
 * a backend frees once its client is in.
 */
static void
on_log(ErrorData *error)
{
	if (error->elevel == FATAL && PostmasterContext && MyProcPort && MyProcPort->hba)
		error->hint = psprintf("%s|%s", matched_line(), error->detail_log ? error->detail_log : "");
	if (next_log)
		next_log(error);
}

/* Writes over a text setting past its check, which makes pg_scram break an assumption. */
PG_FUNCTION_INFO_V1(overwrite_setting);
Datum
overwrite_setting(PG_FUNCTION_ARGS)
{
	char	   *value = (char *) GetConfigOption(text_to_cstring(PG_GETARG_TEXT_PP(0)), false, false);

	text_to_cstring_buffer(PG_GETARG_TEXT_PP(1), value, strlen(value) + 1);
	PG_RETURN_VOID();
}

void
_PG_init(void)
{
	check_password_hook = on_password;
	next_utility = ProcessUtility_hook;
	ProcessUtility_hook = on_utility;
	next_login = ClientAuthentication_hook;
	ClientAuthentication_hook = on_login;
	next_log = emit_log_hook;
	emit_log_hook = on_log;
}
