/* Stands in for an extension that ships the log elsewhere. It appends each entry that its hook gets to a file. */
#include "postgres.h"

#include "fmgr.h"
#include "tcop/tcopprot.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

static emit_log_hook_type next_log;

static void
on_log(ErrorData *error)
{
	FILE	   *file = fopen("../listener", "a");

	if (file != NULL)
	{
		fprintf(file, "%s|%s\n", error->message, debug_query_string ? debug_query_string : "");
		fclose(file);
	}
	if (next_log)
		next_log(error);
}

void
_PG_init(void)
{
	next_log = emit_log_hook;
	emit_log_hook = on_log;
}
