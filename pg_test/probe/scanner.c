/* Shows the tests where the server's own scanner finds strings. */
#include "postgres.h"

#include "common/keywords.h"
#include "fmgr.h"
#include "lib/stringinfo.h"
#include "parser/scanner.h"
#include "utils/builtins.h"

PG_MODULE_MAGIC;

/* The grammar keeps the numbers of these tokens fixed, for PL/pgSQL's sake. */
enum
{
	SCONST = 261,
	XCONST = 264
};

/* The offsets of each string's start and end, as in "7-10 12-15 ". It raises the scanner's errors. */
PG_FUNCTION_INFO_V1(strings_in);
Datum
strings_in(PG_FUNCTION_ARGS)
{
	core_yy_extra_type state;
	core_yyscan_t scanner = scanner_init(text_to_cstring(PG_GETARG_TEXT_PP(0)), &state, &ScanKeywords, ScanKeywordTokens);
	core_YYSTYPE value;
	YYLTYPE		start;
	StringInfoData found;
	int			token;

	initStringInfo(&found);
	while ((token = core_yylex(&value, &start, scanner)) != 0)
	{
		/* The scanner puts a zero after the token that it has just read. */
		if (token >= SCONST && token <= XCONST)
			appendStringInfo(&found, "%d-%zu ", start, start + strlen(state.scanbuf + start));
	}
	scanner_finish(scanner);
	PG_RETURN_TEXT_P(cstring_to_text(found.data));
}
