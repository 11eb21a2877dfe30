/* Stands in for a job scheduler: it runs one background worker as a given role. */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "utils/builtins.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void job(Datum number);

void
job(Datum number)
{
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection("bob", MyBgworkerEntry->bgw_extra, 0);
	elog(LOG, "job %d has run.", DatumGetInt32(number));
}

/* Takes a role and a number for the log, and returns when the worker has ended. */
PG_FUNCTION_INFO_V1(run_job);
Datum
run_job(PG_FUNCTION_ARGS)
{
	BackgroundWorkerHandle *handle;
	BackgroundWorker worker = {
		.bgw_name = "job",
		.bgw_type = "job",
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_ConsistentState,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "worker",
		.bgw_function_name = "job",
		.bgw_main_arg = PG_GETARG_DATUM(1),
		.bgw_notify_pid = MyProcPid,
	};

	text_to_cstring_buffer(PG_GETARG_TEXT_PP(0), worker.bgw_extra, BGW_EXTRALEN);
	if (!RegisterDynamicBackgroundWorker(&worker, &handle))
		elog(ERROR, "there is no slot for a worker");
	WaitForBackgroundWorkerShutdown(handle);
	PG_RETURN_VOID();
}
