/*
 * Raises an error in place of one call that pg_scram makes into the server.
 *
 * It must be preloaded after pg_scram, whose imports of the functions below it points at wrappers. All
 * processes share the file "injector" in the data directory, where a test says which call is to fail.
 */
#include "postgres.h"

#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>

#include "fmgr.h"
#include "libpq/libpq-be.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "utils/builtins.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

typedef struct
{
	/* The call that takes this to 0 fails. */
	int32		countdown;
	/* Whose calls count: a role's name, a worker's type, or "postmaster". */
	char		process[NAMEDATALEN];
} Order;

static Order *order;

static const char *
this_process(void)
{
	if (MyBgworkerEntry)
		return MyBgworkerEntry->bgw_type;
	if (MyProcPort && MyProcPort->user_name)
		return MyProcPort->user_name;
	return IsUnderPostmaster ? "another" : "postmaster";
}

static void
count_call(const char *function)
{
	/* The other processes lock shared memory after reading the clock, which is call enough. */
	if (IsUnderPostmaster && strcmp(function, "GetCurrentTimestamp") == 0)
		return;
	if (order->countdown > 0 && strcmp(order->process, this_process()) == 0 && --order->countdown == 0)
		ereport(ERROR, errcode(ERRCODE_RAISE_EXCEPTION), errmsg("injected in place of %s", function));
}

/*
 * Most of these can raise an error by themselves. The others are all that some of the places call. Each takes
 * at most eight integers or pointers.
 */
#define FUNCTIONS(X) \
	X(AllocSetContextCreateInternal) X(CommandCounterIncrement) X(ConditionalLockRelationOid) \
	X(FindDefaultConversionProc) X(GenerationContextCreate) X(GetUserNameFromId) X(LWLockAcquire) \
	X(GetCurrentTimestamp) X(GetMockAuthenticationNonce) X(GetSystemIdentifier) X(pg_strong_random) \
	X(ProcessUtility) X(RegisterSubXactCallback) X(RegisterXactCallback) X(ReleaseCurrentSubTransaction) \
	X(SearchSysCache1) X(SysCacheGetAttr) X(before_shmem_exit) X(errfinish) X(get_database_name) \
	X(get_role_oid) X(is_member_of_role_nosuper) X(palloc0) X(pg_regcomp) X(pg_saslprep) \
	X(systable_beginscan) X(systable_getnext) X(table_open)

typedef long (*Function) (long, long, long, long, long, long, long, long);

#define WRAPPER(name) \
	static Function real_##name; \
	static long wrap_##name(long a, long b, long c, long d, long e, long f, long g, long h) \
	{ \
		count_call(#name); \
		return real_##name(a, b, c, d, e, f, g, h); \
	}
FUNCTIONS(WRAPPER)

static void
redirect(const char *symbol, Function *slot)
{
#define REDIRECT(name) \
	if (strcmp(symbol, #name) == 0) \
	{ \
		real_##name = *slot; \
		*slot = wrap_##name; \
	}
	FUNCTIONS(REDIRECT)
}

/* The loader has made the addresses in a library's dynamic section absolute. */
static ElfW(Xword)
dynamic_entry(const ElfW(Dyn) *entry, int tag)
{
	while (entry->d_tag != DT_NULL && entry->d_tag != tag)
		entry++;
	return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

static void
redirect_imports(const struct link_map *library, int table_tag, int size_tag)
{
	const ElfW(Rela) *imports = (ElfW(Rela) *) dynamic_entry(library->l_ld, table_tag);
	const ElfW(Sym) *symbols = (ElfW(Sym) *) dynamic_entry(library->l_ld, DT_SYMTAB);
	const char *names = (char *) dynamic_entry(library->l_ld, DT_STRTAB);
	const uintptr_t page = sysconf(_SC_PAGESIZE);

	for (size_t i = 0; i < dynamic_entry(library->l_ld, size_tag) / sizeof(*imports); i++)
	{
		uintptr_t	slot = library->l_addr + imports[i].r_offset;

		if (mprotect((void *) (slot - slot % page), page, PROT_READ | PROT_WRITE) != 0)
			elog(FATAL, "cannot write to the imports: %m");
		redirect(names + symbols[ELF64_R_SYM(imports[i].r_info)].st_name, (Function *) slot);
	}
}

/* The counts of held interrupts and of critical sections, which are all 0 in a sound backend. */
PG_FUNCTION_INFO_V1(held_interrupts);
Datum
held_interrupts(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(cstring_to_text(psprintf("%u %u %u", InterruptHoldoffCount, QueryCancelHoldoffCount,
											  CritSectionCount)));
}

void
_PG_init(void)
{
	const struct link_map *library = _r_debug.r_map;

	order = mmap(NULL, sizeof(Order), PROT_READ | PROT_WRITE, MAP_SHARED, open("injector", O_RDWR), 0);
	while (library && !strstr(library->l_name, "/pg_scram.so"))
		library = library->l_next;
	if (order == MAP_FAILED || !library)
		elog(FATAL, "the injector needs its file, and pg_scram before it");
	redirect_imports(library, DT_RELA, DT_RELASZ);
	redirect_imports(library, DT_JMPREL, DT_PLTRELSZ);
}
